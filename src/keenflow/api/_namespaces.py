"""Makes the modules that list TensorFlow's names behave as its namespaces do."""

import sys
from types import FunctionType, ModuleType
from typing import NoReturn


def publish(package: ModuleType) -> None:
    """Completes `package`, and first each namespace that it exports."""
    for name in package.__all__:
        member = getattr(package, name)
        if isinstance(member, ModuleType):
            # For `import keenflow.nn` and `from keenflow.math import log`.
            sys.modules[f"{package.__name__}.{name}"] = member
            _complete(member, f"{package.__name__}.{name}")
    _complete(package, package.__name__)


def _complete(namespace: ModuleType, path: str) -> None:
    title = "tf" + path.removeprefix("keenflow")

    def missing(name: str) -> NoReturn:
        message = f"module {path!r} has no attribute {name!r}"
        if not name.startswith("_"):
            message += f". If TensorFlow has {title}.{name}, keenflow has not built it yet."
        raise AttributeError(message, name=name, obj=namespace)

    vars(namespace)["__getattr__"] = missing
    for name in namespace.__all__:
        member = getattr(namespace, name)
        if type(member) is FunctionType and _is_nameless(member):
            member.__module__, member.__name__, member.__qualname__ = path, name, name
            member.__doc__ = member.__doc__ or f"TensorFlow's `{title}.{name}`."


def _is_nameless(function: FunctionType) -> bool:
    """Many ops are closures, which pickle, `help` and error messages cannot find by name."""
    return vars(sys.modules[function.__module__]).get(function.__qualname__) is not function
