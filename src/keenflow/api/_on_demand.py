"""The top-level names that are loaded on first use, so that they add nothing to start-up."""

import importlib
from typing import Any

# Each module under `keenflow`, and its names. `a=b` exports the module's `b` as `a`.
_EXPORTS = {
    "devices.parallel": "ParallelDevice",
    "function.control.conditionals": "case cond switch_case",
    "function.control.loops": "while_loop",
    "function.control.maps": "foldl foldr map_fn scan",
    "function.vectorized": "vectorized_map",
    "ops.tensor_array": "TensorArray",
}

NAMES = {
    entry.partition("=")[0]: (module, entry.rpartition("=")[2])
    for module, entries in _EXPORTS.items()
    for entry in entries.split()
}


def load(name: str) -> Any:
    module, own_name = NAMES[name]
    return getattr(importlib.import_module(f"keenflow.{module}"), own_name)
