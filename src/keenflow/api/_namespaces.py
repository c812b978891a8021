"""Makes the modules that list TensorFlow's names behave as its namespaces do.

A namespace is a module of `keenflow.api`, or a package there if it has namespaces of its own. It
is loaded on first use, as an attribute (`tf.linalg`) or by its public name (`keenflow.linalg`).
"""

import functools
import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

from keenflow.api import _on_demand

_PACKAGE = "keenflow"
_API = f"{_PACKAGE}.api"
# Public namespaces that are layers of their own, and so already have the right name.
_LAYERS = ("autodiff", "data", "distribute", "runtime")
# These are Keras's. No `__all__` has them, since it may not be installed.
KERAS = ("initializers", "keras", "losses", "metrics", "optimizers")


def publish(package: ModuleType) -> None:
    """Completes the top-level package, and has its namespaces completed as they are loaded."""
    sys.meta_path.insert(0, _Finder())
    _complete(package, _PACKAGE)


@functools.cache
def namespaces_in(path: str) -> list[str]:
    """The names of the namespaces directly under a public one, such as `keenflow.config`."""
    folder = os.path.join(os.path.dirname(__file__), *path.split(".")[1:])
    entries = os.listdir(folder) if os.path.isdir(folder) else []
    public = [x for x in entries if x == "__internal__" or not x.startswith(("_", "."))]
    names = [entry.removesuffix(".py") for entry in public]
    return sorted([*names, *(_LAYERS if path == _PACKAGE else ())])


class _Finder:
    """Serves `import keenflow.nn` and `from keenflow.math import log`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if name.partition(".")[0] != _PACKAGE or not parent or name.split(".")[1] in _LAYERS:
            return None
        if name.split(".")[1] in KERAS:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if name.startswith(f"{_API}."):
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and last in namespaces_in(_public(parent)):
                spec.loader = _Completing(name, spec.origin)
            return spec
        return ModuleSpec(name, self) if last in namespaces_in(parent) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        path = placeholder.__name__
        if path.split(".")[1] in KERAS:
            load = importlib.import_module(f"{_PACKAGE}.alias.keras_names").load
            sys.modules[path] = load(path.partition(".")[2])
        else:
            sys.modules[path] = importlib.import_module(_API + path.removeprefix(_PACKAGE))


class _Completing(SourceFileLoader):
    """A namespace is whole under its private name too, by which `pydoc` and the like reach it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _complete(module, _public(module.__name__))


def _public(name: str) -> str:
    return _PACKAGE + name.removeprefix(_API)


def _complete(namespace: ModuleType, path: str) -> None:
    title = "tf" + path.removeprefix(_PACKAGE)
    # A module's own `__getattr__` makes those of its names that no table can list.
    own = vars(namespace).get("__getattr__")
    deferred = _on_demand.NAMES.get(path, {})
    listed = vars(namespace).setdefault("__all__", [])
    if deferred:
        vars(namespace)["__all__"] = sorted({*listed, *deferred})

    def missing(name: str) -> Any:
        if name in namespaces_in(path) or (path == _PACKAGE and name in KERAS):
            return importlib.import_module(f"{path}.{name}")
        load = functools.partial(_on_demand.load, path) if name in deferred else own
        if load is not None and name in namespace.__all__:
            member = vars(namespace)[name] = load(name)
            _name(member, path, name)
            return member
        message = f"module {path!r} has no attribute {name!r}"
        if not name.startswith("_"):
            message += f". If TensorFlow has {title}.{name}, keenflow has not built it yet."
        raise AttributeError(message, name=name, obj=namespace)

    vars(namespace)["__getattr__"] = missing
    vars(namespace)["__dir__"] = lambda: sorted({*namespace.__all__, *namespaces_in(path)})
    for name in namespace.__all__:
        _name(vars(namespace).get(name), path, name)


def _name(member: Any, path: str, name: str) -> None:
    if type(member) is FunctionType and _is_nameless(member):
        member.__module__, member.__name__, member.__qualname__ = path, name, name
        member.__doc__ = member.__doc__ or f"TensorFlow's `tf{path.removeprefix(_PACKAGE)}.{name}`."


def _is_nameless(function: FunctionType) -> bool:
    """Many ops are closures, which pickle, `help` and error messages cannot find by name."""
    module = sys.modules.get(function.__module__)
    return module is not None and vars(module).get(function.__qualname__) is not function
