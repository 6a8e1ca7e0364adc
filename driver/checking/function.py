"""One function's samples, and its results on them at the last check."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...backends.signatures import signature_of
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.literal import Array
from ...errors import BrazeError
from ...passes.lowering.constraints import call_constraints
from ..samples import choose_sizes, try_inputs
from .comparison import Tolerance, distance
from .inputs import Inputs, variations
from .rounding import in_f64, with_noise
from .running import Runner, interpret, is_large, run_natively

# A few noisy runs do not find the furthest that an element can move.
_NOISE_SLACK = 4

# An open size of 1 would hide a wrong stride.
_LEAST_SIZES = (2, 16)


@dataclass
class _Sample:
    kind: str
    inputs: Inputs
    results: list[Array]
    """Those of the module at the last check."""
    exact: list[Array] | None = None
    leeway: list[Array] | None = None
    """How far rounding moves each element. It and `exact` wait until there is a difference."""


class WatchedFunction:
    def __init__(self, module: ModuleOp, inputs: Inputs | None, tolerance: Tolerance) -> None:
        self._original, self._tolerance = module.clone(), tolerance
        main = program.main_function(module)
        self._outputs = program.signature(main)[1]
        if inputs is not None:
            self.sizes = signature_of(main).bind(inputs)[1]
            self._samples = [_Sample("the given", inputs, self._first_results(inputs))]
            return
        self._samples = [self._ordinary_sample(main)]
        others = dict(variations(self._samples[0].inputs, bool(data_sizes(module))))
        outcomes = self._runner(module)(module, list(others.values()))
        for kind, outcome in zip(others, outcomes, strict=True):
            if not isinstance(outcome, BrazeError):
                self._samples.append(_Sample(kind, others[kind], outcome))

    def _ordinary_sample(self, main: FuncOp) -> _Sample:
        ports = program.signature(main)[0]
        names = expr.symbols(*(size for port in ports for size in port.spec.shape))

        def with_sizes_from(least: int) -> _Sample:
            slacks = [expr.symbol(name) - least for name in names]
            self.sizes = choose_sizes(ports, (*call_constraints(self._original), *slacks))
            return _Sample("ordinary", *try_inputs(ports, self.sizes, self._first_results))

        # A branch or a loop may ask more of the sizes than the signature does.
        for least in _LEAST_SIZES if names else ():
            with suppress(BrazeError):
                return with_sizes_from(least)
        return with_sizes_from(0)

    def _first_results(self, inputs: Inputs) -> list[Array]:
        (outcome,) = self._runner(self._original)(self._original, [inputs])
        if isinstance(outcome, BrazeError):
            raise BrazeError(f"the module does not run, even before any pass: {outcome}")
        return outcome

    def _runner(self, module: ModuleOp) -> Runner:
        return run_natively if is_large(module, self.sizes) else interpret

    def accept(self, module: ModuleOp) -> None:
        outcomes = self._runner(module)(module, self._inputs)
        for sample, outcome in zip(self._samples, outcomes, strict=True):
            if isinstance(outcome, BrazeError):
                raise outcome
            sample.results = outcome

    def change(self, module: ModuleOp, assumes_finite: bool, natively: bool) -> str | None:
        """What has become of the results, as the end of a sentence."""
        run = run_natively if natively else self._runner(module)
        outcomes = run(module, self._inputs)
        is_indirect = run is run_natively and not natively
        how = " (run as native code, after the later passes)" if is_indirect else ""
        for sample, outcome in zip(self._samples, outcomes, strict=True):
            if isinstance(outcome, BrazeError):
                return f"makes the module fail{how} on {sample.kind} inputs: {outcome}"
            if len(outcome) != len(sample.results):
                return "changes the number of results"
            if not assumes_finite or sample.kind != "non-finite":
                for position, after in enumerate(outcome):
                    if difference := self._difference(sample, position, after):
                        name = self._outputs[position].name
                        return f"changes the result {name}{how}: {difference}"
            sample.results = outcome
        return None

    @property
    def _inputs(self) -> list[Inputs]:
        return [sample.inputs for sample in self._samples]

    def _difference(self, sample: _Sample, position: int, after: Array) -> str | None:
        before = sample.results[position]
        if (before.shape, before.dtype) != (after.shape, after.dtype):
            was, now = (f"{each.dtype}{list(each.shape)}" for each in (before, after))
            return f"on {sample.kind} inputs it was {was} and is {now}"
        gaps, allowed = distance(before, after), self._tolerance.allowed(before)
        if (gaps <= allowed).all():
            return None
        leeway = self._leeway(sample)[position]
        if self._tolerance == Tolerance() or sample is not self._samples[0]:
            allowed = allowed + _NOISE_SLACK * leeway
        if not (is_wrong := gaps > allowed).any():
            return None
        excess = np.subtract(gaps, allowed, out=np.zeros(before.shape), where=is_wrong)
        worst = tuple(map(int, np.unravel_index(excess.argmax(), before.shape)))
        rows = {"before": before, "after": after}
        if sample.exact is not None and sample.exact[position].shape == before.shape:
            rows["in f64"] = sample.exact[position]
        return (
            f"{is_wrong.sum()} of {before.size} elements differ on {sample.kind} inputs;"
            f" the worst is at {list(worst)}"
        ) + "".join(f"\n  {title:<6}  {values[worst]!s}" for title, values in rows.items())

    def _leeway(self, sample: _Sample) -> list[Array]:
        if sample.leeway is None:
            module, run = self._original, self._runner(self._original)
            (plain,) = run(module, [sample.inputs])
            assert not isinstance(plain, BrazeError)
            sample.exact = in_f64(module, sample.inputs) if run is interpret else None
            others = [sample.exact, *with_noise(module, sample.inputs, run)]
            runs = [each for each in others if isinstance(each, list)]
            sample.leeway = [_spread(*each) for each in zip(plain, *runs, strict=True)]
        return sample.leeway


def _spread(plain: Array, *others: Array) -> Array:
    """Without bound if rounding even changes the shape."""
    if any(other.shape != plain.shape for other in others):
        return np.array(np.inf)
    return np.max([distance(plain, other) for other in (plain, *others)], axis=0)
