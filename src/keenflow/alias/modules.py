"""Finds the module behind a name under `tensorflow`, whether or not the alias is in force."""

import functools
import pkgutil
import sys
from types import ModuleType
from typing import Any

from keenflow.alias import shims


def find(name: str) -> ModuleType:
    """Raises ModuleNotFoundError, with a message that says that keenflow lacks it."""
    parent, _, last = name.rpartition(".")
    if not parent or shims.is_private_module(name):
        return _made(name)
    found = getattr(find(parent), last, None)
    if not isinstance(found, ModuleType):
        raise ModuleNotFoundError(
            f"No module named {name!r}. If TensorFlow has it, keenflow has not built it yet.",
            name=name,
        )
    return _made("tensorflow") if found is sys.modules["keenflow"] else found


@functools.cache
def _made(path: str) -> ModuleType:
    """The top module, which differs from keenflow's only by its shims, or a private one."""
    module = ModuleType(path, "keenflow, under TensorFlow's name.")
    public = sys.modules["keenflow"] if path == "tensorflow" else None

    def load(name: str) -> Any:
        dotted = f"{path}.{name}"
        if dotted in shims.MEMBERS:
            member = pkgutil.resolve_name(shims.MEMBERS[dotted])
        elif shims.is_private_module(dotted):
            member = _made(dotted)
        elif public is not None:
            member = getattr(public, name)
        else:
            message = f"module {path!r} has no attribute {name!r}: keenflow has not built it."
            raise AttributeError(message, name=name, obj=module)
        vars(module)[name] = member
        return member

    vars(module).update(__getattr__=load, __path__=[])
    if public is not None:
        vars(module).update(
            __all__=public.__all__, __dir__=public.__dir__, __file__=public.__file__
        )
    return module
