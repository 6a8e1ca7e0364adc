"""The main loops of matmuls for sm_90a, as NVIDIA assembles them: `python -m benchmarks.gpu_loops`.

For each shape of `gpu_tiles.csv` and each precision, it prints the tiling of the compiled kernel,
the time of that tiling over the best that was timed, and the instructions of one step in SASS.
It needs no GPU, but `ptxas`, `cuobjdump` and `nvdisasm` must be on the PATH. NVIDIA's wheels
`nvidia-cuda-nvcc`, `nvidia-cuda-cuobjdump` and `nvidia-cuda-nvdisasm` have them.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

import braze
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects import expr, te
from braze.dialects.targets.target import set_target
from braze.passes.analysis.cost.gpu_tiles import Family, Operand, Tiling

from .fit_gpu_tiles import TARGET, Shape, Timings
from .markdown import table
from .workloads import graphs

PRECISIONS: tuple[Operand, ...] = ("f32", "tf32", "bf16")
TOOLS = ("ptxas", "cuobjdump", "nvdisasm")


class Measure(NamedTuple):
    tiling: Tiling
    instructions: float
    spilled_bytes: int
    notes: int
    """Those of ptxas that start with C75, which say that it has added waits for tensor cores."""


def measure(shape: Shape, precision: Operand) -> Measure:
    module, pipeline = (
        braze.parse(graphs.matmul(*shape, constant=True)),
        braze.Pipeline.default(precision=precision),
    )
    set_target(module, TARGET)
    pipeline.up_to("te").run(module)
    tiling = compiled_tiling(module)
    pipeline.remaining(module).run(module)
    ptx = emit_kernels(module).ptx
    report, sass = _assemble(ptx)
    # A short loop may be unrolled whole, and then has no step to count.
    rolled = ptx.replace(".address_size 64", '.address_size 64\n.pragma "nounroll";')
    instructions = step_instructions(sass) or step_instructions(_assemble(rolled)[1])
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", report)))
    return Measure(tiling, instructions, spilled, report.count("C75"))


def compiled_tiling(module: ModuleOp) -> Tiling:
    """From the schedule of its one product."""
    kernels = [op.read() for op in module.ops if isinstance(op, te.KernelOp)]
    placed = [each for kernel in kernels for each in te.placements(kernel.schedule or [])]
    ((stage, path),) = [
        (stage, path) for stage, path in placed if stage.reduced and any(o.pipelined for o in path)
    ]
    family: Family = "fma"
    if str(stage.instruction).startswith(("mma", "wgmma")):
        family = "mma" if str(stage.instruction).startswith("mma") else "wgmma"
    rows, columns = [loop for loop in path if loop.parallel and loop.kind == "by"][-2:]
    (steps,), (down, across) = (
        [o for o in path if o.pipelined],
        [o for o in path if o.interleaved],
    )
    tile = {"fma": (1, 1), "mma": (8, 4), "wgmma": (32, 4)}[family]
    parts = expr.product(n for a, n in stage.axes.items() if a not in (rows.axis, columns.axis))
    sizes = (rows.step, columns.step, steps.step, down.step * tile[0], across.step * tile[1])
    return Tiling(*sizes, steps.pipelined, expr.fixed(parts), family)


def step_instructions(sass: str) -> float:
    """Of the shortest loop that multiplies, for each of its barriers. It is 0 if there is none."""
    counts = []
    for function in sass.split("Function : ")[1:]:
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", function)
        code = {int(address, 16): text for address, text in lines}
        for end, text in code.items():
            start = int(jump[1], 16) if (jump := re.search(r"BRA.*0x(\w+)", text)) else end
            body = (
                [each for address, each in code.items() if start <= address <= end] if jump else []
            )
            barriers = sum("BAR.SYNC" in each for each in body)
            if barriers and any(re.search(r"[HI]G?MMA|FFMA", each) for each in body):
                counts.append((len(body), barriers))
    length, barriers = min(counts, default=(0, 1))
    return length / barriers


def _assemble(ptx: str) -> tuple[str, str]:
    """What ptxas reports, and the SASS."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "in.ptx").write_text(ptx)
        commands = (
            ["ptxas", "--verbose", f"--gpu-name={TARGET.cpu}", "in.ptx", "-o", "out.cubin"],
            ["cuobjdump", "-sass", "out.cubin"],
        )
        first, second = (
            subprocess.run(each, cwd=folder, capture_output=True, text=True, check=True)
            for each in commands
        )
    return first.stderr, second.stdout


def describe(tiling: Tiling) -> str:
    block, warp = f"{tiling.rows}x{tiling.columns}", f"{tiling.warp_rows}x{tiling.warp_columns}"
    return f"{tiling.family} {block} of {warp}, {tiling.stages} stages" + (
        f", {tiling.parts} parts" if tiling.parts > 1 else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    precisions, timings, rows = parser.parse_args().precisions, Timings(), []
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        parser.error(f"{missing[0]} is not on the PATH")
    for precision in precisions:
        for shape in timings.shapes:
            tiling, instructions, spilled, notes = measure(shape, precision)
            loss = timings.time(shape, precision, tiling) / timings.best(shape, precision)
            cells = (f"{loss:.2f}", f"{instructions:.0f}", str(spilled), str(notes))
            rows.append(("x".join(map(str, shape)), precision, describe(tiling), *cells))
    names = ["M x K x N", "Precision", "Tiling", "Time over the best", "Instructions in a step"]
    print(table([*names, "Bytes spilled", "C75 notes"], rows))


if __name__ == "__main__":
    main()
