"""Passes by name. A module is imported only when its pass is used, so `opt-tool` starts fast."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module

from xdsl.passes import ModulePass

from ..errors import BrazeError

_BUILT_IN = {
    "inline": "graph.calls.Inline",
    "symbol-dce": "graph.calls.SymbolDce",
    "typical-sizes": "graph.typical_sizes.TypicalSizes",
    "guess-sizes": "graph.guess_sizes.GuessSizes",
    "carry-state": "graph.carry_state.CarryState",
    "differentiate": "graph.differentiate.Differentiate",
    "canonicalize": "graph.canonicalize.Canonicalize",
    "fold-constants": "graph.fold_constants.FoldConstants",
    "cse": "graph.cse.Cse",
    "dce": "graph.dce.Dce",
    "fold-quantization": "graph.fold_quantization.FoldQuantization",
    "decompose": "graph.decompose.Decompose",
    "choose-layouts": "graph.choose_layouts.ChooseLayouts",
    "hoist-from-scan": "graph.hoist_from_scan.HoistFromScan",
    "fold-scales": "graph.fold_scales.FoldScales",
    "merge-projections": "graph.merge_projections.MergeProjections",
    "tie-weights": "graph.tie_weights.TieWeights",
    "narrow-weights": "graph.narrow_weights.NarrowWeights",
    "lower-precision": "graph.lower_precision.LowerPrecision",
    "winograd": "graph.winograd.Winograd",
    "transpose-operands": "graph.transpose_operands.TransposeOperands",
    "fit-operands": "graph.fit_operands.FitOperands",
    "recover-masks": "graph.recover_masks.RecoverMasks",
    "narrow-indices": "graph.narrow_indices.NarrowIndices",
    "hoist-invariants": "graph.hoist_invariants.HoistInvariants",
    "hoist-constants": "graph.hoist_constants.HoistConstants",
    "group-softmax-sums": "graph.group_softmax_sums.GroupSoftmaxSums",
    "fuse-ops": "graph.fusion.FuseOps",
    "outline-kernels": "graph.outline_kernels.OutlineKernels",
    "lower-to-te": "lowering.to_te.LowerToTe",
    "inline-stages": "te.inline_stages.InlineStages",
    "align-axes": "te.align_axes.AlignAxes",
    "online-reductions": "te.online_reductions.OnlineReductions",
    "split-kernels": "te.split_kernels.SplitKernels",
    "split-reductions": "te.split_reductions.SplitReductions",
    "bufferize": "lowering.bufferize.Bufferize",
    "join-ragged-rows": "schedule.join_ragged_rows.JoinRaggedRows",
    "apply-tuning": "schedule.search.ApplyTuning",
    "schedule": "schedule.default.DefaultSchedule",
    "hoist-packing": "schedule.hoist_packing.HoistPacking",
    "prefetch-blocks": "schedule.prefetch_blocks.PrefetchBlocks",
    "prefetch-panels": "schedule.prefetch_panels.PrefetchPanels",
    "prefetch-epilogues": "schedule.prefetch_epilogues.PrefetchEpilogues",
    "join-tails": "schedule.join_tails.JoinTails",
    "form-fmas": "schedule.form_fmas.FormFmas",
    "lower-to-loop": "lowering.to_loop.LowerToLoop",
    "expand-instructions": "loop.expand_instructions.ExpandInstructions",
    "approximate-math": "loop.approximate_math.ApproximateMath",
    "expand-math": "loop.expand_math.ExpandMath",
    "delay-divisions": "loop.delay_divisions.DelayDivisions",
    "persist-scans": "loop.persist_scans.PersistScans",
    "assign-spaces": "loop.assign_spaces.AssignSpaces",
    "plan-memory": "loop.plan_memory.PlanMemory",
    "place-barriers": "loop.place_barriers.PlaceBarriers",
    "time-calls": "loop.time_calls.TimeCalls",
}

_plugged_in: dict[str, type[ModulePass]] = {}


def pass_names() -> list[str]:
    return [*_BUILT_IN, *_plugged_in]


def find_pass(name: str) -> type[ModulePass]:
    if name in _plugged_in:
        return _plugged_in[name]
    if name not in _BUILT_IN:
        raise BrazeError(f"unknown pass {name}{suggestion(name, pass_names())}")
    module, _, class_name = _BUILT_IN[name].rpartition(".")
    return getattr(import_module(f".{module}", __package__), class_name)


def is_built_in(kind: type[ModulePass]) -> bool:
    return kind.name in _BUILT_IN and find_pass(kind.name) is kind


def register_pass(kind: type[ModulePass]) -> None:
    if kind.name in _BUILT_IN:
        raise BrazeError(f"Braze already has a pass called {kind.name}")
    _plugged_in[kind.name] = kind


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that may be misspelt."""
    close = get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""
