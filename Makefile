# Each target makes what it needs in .venv. Choose the interpreter with `make PYTHON=...`.

IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(IS_RECENT)' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Without bytecode files, every start of opt-tool takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test integration fuzz gpu conformance reference benchmark lint format clean

demo: .venv/has-runtime
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/lit --succinct --verbose test/lit examples
	$(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4

# ptxas comes from NVIDIA's wheel, which puts it on no path.
WITH_PTXAS = PATH="$$(echo "$$PWD"/.venv/lib/*/site-packages/nvidia/cu*/bin):$$PATH"

# Slower tests, and those that need other programs: .ci/install-programs lists them.
integration: .venv/has-integration
	$(WITH_PTXAS) $(BIN)/pytest --quiet --numprocesses=auto --maxprocesses=4 test/integration

# ONNX's own operator tests: make conformance ARGS="--target reference -k conv"
conformance: .venv/has-runtime
	$(BIN)/python test/support/conformance.py $(ARGS)

# The manual's pages on the dialects, the passes, the primitives and ONNX's operators.
reference: .venv/has-runtime
	$(BIN)/python -m braze.tools.reference docs/reference

# ARGS names a fuzzer, its first seed and the number of seeds: make fuzz ARGS="graphs 0 5000"
fuzz: .venv/has-test
	PYTHONPATH=test:. $(BIN)/python -m fuzzing $(ARGS)

# On a real GPU: the tests of results that otherwise run on the simulator, and then the benchmark.
# ARGS is the benchmark's: make gpu ARGS="bert --precisions bf16"
gpu: .venv/has-integration
	$(INSTALL) --editable '.[cuda]'
	BRAZE_TEST_GPU=cuda $(WITH_PTXAS) $(BIN)/pytest --quiet \
	  test/unit/backends/ptx test/unit/runtime/cuda test/unit/test_fuzzers.py test/integration/gpu
	$(MAKE) conformance ARGS="--target cuda"
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# ARGS chooses a part: make benchmark ARGS="peers -k lstm"
benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright --pythonpath $(BIN)/python
	PYTHONPATH=test $(BIN)/lint-imports

format: .venv/has-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	@"$(PYTHON)" -c '$(IS_RECENT)' 2>/dev/null || { \
	  echo "Braze needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python" >&2; \
	  exit 1; }
	"$(PYTHON)" -m venv --clear .venv

.venv/has-runtime: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/has-test: FRONT_ENDS := ,tensorflow
.venv/has-test .venv/has-lint: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*$(FRONT_ENDS)]'
	@touch $@ .venv/has-runtime

# Of NVIDIA's compiler only ptxas is needed, so its dependencies are left out.
.venv/has-integration: .venv/has-test
	$(INSTALL) --editable '.[integration]'
	$(INSTALL) --no-deps nvidia-cuda-nvcc
	@touch $@

# Hummingbird pins an old onnx that it does not need. TVM is optional: not every system has it.
.venv/has-benchmark: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[benchmark]'
	$(INSTALL) --no-deps hummingbird-ml==0.4.12
	-$(INSTALL) --only-binary=:all: apache-tvm
	@touch $@ .venv/has-runtime
