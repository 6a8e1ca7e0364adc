"""The modules that pickles of earlier releases name, and that are no longer there.

Each is made up when it is asked for, with just the names that a pickle may hold.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each old module, its names and where they are now.
_MOVED = {
    "backends.ptx.simulator.counts": {"Counts": "runtime.simulator.Counts"},
    "backends.ptx.simulator.faults": {"SimulationError": "runtime.simulator.SimulationError"},
    "dialects.files": {"Stamp": "dialects.core.types.files.Stamp"},
    "dialects.spec": {
        "Port": "dialects.core.types.spec.Port",
        "Spec": "dialects.core.types.spec.Spec",
    },
    "passes.base": {"Pass": "passes.Pass"},
    "passes.lower_to_loop": {"LowerToLoop": "passes.lowering.to_loop.LowerToLoop"},
    "passes.lower_to_te": {"LowerToTe": "passes.lowering.to_te.LowerToTe"},
    "passes.te.hoist_packing": {"HoistPacking": "passes.schedule.hoist_packing.HoistPacking"},
    "passes.te.prefetch_panels": {
        "PrefetchPanels": "passes.schedule.prefetch_panels.PrefetchPanels"
    },
    "passes.te.schedule": {"Schedule": "passes.schedule.default.DefaultSchedule"},
    "passes.te.tuning": {"ApplyTuning": "passes.schedule.search.ApplyTuning"},
}


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, _Loader()) if package == "braze" and rest in _MOVED else None


class _Loader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        for name, place in _MOVED[module.__name__.removeprefix("braze.")].items():
            home, _, new_name = place.rpartition(".")
            setattr(module, name, getattr(import_module(f"braze.{home}"), new_name))


sys.meta_path.append(_Importer())
