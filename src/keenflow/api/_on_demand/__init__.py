"""The public names that are loaded on first use, so that they add nothing to start-up.

Each family has a table from modules under `keenflow` to the names that they provide. A name is
written as it follows `tf.`, as in `math.top_k`. `a=b` exports the module's `b` as `a`.
"""

import importlib
from collections import defaultdict
from typing import Any

from keenflow.api._on_demand import (
    arrays,
    control,
    data,
    linalg,
    math,
    models,
    modules,
    nn,
    random,
    runtime,
    saving,
    strings,
)

_FAMILIES = (
    arrays,
    control,
    data,
    linalg,
    math,
    models,
    modules,
    nn,
    random,
    runtime,
    saving,
    strings,
)

# For each namespace, such as `keenflow.math`: its names, with the module and member behind each.
NAMES: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
for _family in _FAMILIES:
    for _module, _entries in _family.EXPORTS.items():
        for _entry in _entries.split():
            _public, _, _member = _entry.partition("=")
            _namespace, _, _name = f"keenflow.{_public}".rpartition(".")
            NAMES[_namespace][_name] = (_module, _member or _name)


def load(namespace: str, name: str) -> Any:
    module, member = NAMES[namespace][name]
    return getattr(importlib.import_module(f"keenflow.{module}"), member)
