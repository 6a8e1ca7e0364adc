"""One function's samples, and its results on them at the last check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ...backends.signatures import signature_of
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.literal import Array
from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from ...passes.lowering.constraints import call_constraints
from ..samples import choose_sizes, try_inputs
from .comparison import Tolerance, distance, largest_gap
from .inputs import Inputs, variations
from .rounding import in_f64, with_noise
from .running import Outcome, Runner, interpret, is_large, run_natively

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
        self._tolerance = tolerance
        self._start(module, inputs)

    def _start(self, module: ModuleOp, inputs: Inputs | None) -> None:
        self._original = module.clone()
        main = program.main_function(module)
        self._ports, self._outputs = program.signature(main)
        self._are_given = inputs is not None
        if inputs is not None:
            self.sizes = signature_of(main).bind(inputs)[1]
            self._samples = [_Sample("the given", inputs, self._first_results(inputs))]
            return
        self._samples = [self._ordinary_sample(main)]
        others = dict(variations(self._samples[0].inputs, bool(data_sizes(module))))
        outcomes = self.runner(module)(module, list(others.values()))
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
        (outcome,) = self.runner(self._original)(self._original, [inputs])
        if isinstance(outcome, BrazeError):
            raise BrazeError(f"the module does not run, even before any pass: {outcome}")
        return outcome

    def runner(self, module: ModuleOp) -> Runner:
        return run_natively if is_large(module, self.sizes) else interpret

    def accept(self, module: ModuleOp) -> None:
        outcomes = self.runner(module)(module, self.inputs)
        for sample, outcome in zip(self._samples, outcomes, strict=True):
            if isinstance(outcome, BrazeError):
                raise outcome
            sample.results = outcome

    def change(self, module: ModuleOp, assumes_finite: bool, natively: bool) -> str | None:
        """What has become of the results, as the end of a sentence.

        The module may have more inputs and results than before. Those count from the next check on.
        """
        run = run_natively if natively else self.runner(module)
        is_indirect = run is run_natively and not natively
        how = " (run as native code, after the later passes)" if is_indirect else ""
        ports, outputs = program.signature(program.main_function(module))
        added = self._added_inputs(ports)
        outcomes = run(module, [{**each, **added} for each in self.inputs])
        names = [port.name for port in outputs]
        for row in self.differences(outcomes, names, how, may_add=True):
            is_excused = assumes_finite and row["inputs"] == "non-finite" and row["output"]
            if not (row["agrees"] or is_excused):
                return row["difference"]
        if added or len(outputs) != len(self._outputs):
            given = {**self.inputs[0], **added} if self._are_given else None
            self._start(module, given)
            return None
        for sample, outcome in zip(self._samples, outcomes, strict=True):
            assert not isinstance(outcome, BrazeError)
            sample.results = outcome
        return None

    def _added_inputs(self, ports: Sequence[Port]) -> Inputs:
        if len(ports) <= len(self._ports):
            return {}
        names = expr.symbols(*(size for port in ports for size in port.spec.shape))
        drawn, _ = try_inputs(ports, dict.fromkeys(names, _LEAST_SIZES[0]) | self.sizes, len)
        return {name: array for name, array in drawn.items() if name not in dict(self._ports)}

    def differences(
        self,
        outcomes: Sequence[Outcome],
        names: Sequence[str],
        how: str = "",
        may_add: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """A row for each sample and result. `names` are those of the outcomes' results."""
        olds = [port.name for port in self._outputs]
        is_by_name = len(names) > len(olds) and {*olds} <= {*names}

        def row(sample: _Sample, output: str | None, gap: float | None, difference: str | None):
            facts = {"inputs": sample.kind, "output": output, "agrees": difference is None}
            return {**facts, "largest_difference": gap, "difference": difference}

        for sample, outcome in zip(self._samples, outcomes, strict=True):
            if isinstance(outcome, BrazeError):
                failure = f"makes the module fail{how} on {sample.kind} inputs: {outcome}"
                yield row(sample, None, None, failure)
            elif len(outcome) < len(olds) or (len(outcome) > len(olds) and not may_add):
                yield row(sample, None, None, "changes the number of results")
            else:
                for position, name in enumerate(olds):
                    after = outcome[names.index(name) if is_by_name else position]
                    found = self._difference(sample, position, after)
                    gap = largest_gap(sample.results[position], after)
                    yield row(
                        sample, name, gap, found and f"changes the result {name}{how}: {found}"
                    )

    @property
    def inputs(self) -> list[Inputs]:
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
            module, run = self._original, self.runner(self._original)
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
