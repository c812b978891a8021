"""The one declaration of each function of the library, from which its header and its C are made."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from keenflow.capi import functions, prototypes

F = TypeVar("F", bound=Callable[..., Any])


class Export(NamedTuple):
    """With no `function`, it drops the reference that its one parameter is.

    `failure` is the C value that it returns on an error, and `symbol` its name for the linker.
    """

    header: str
    module: str
    text: str
    function: Callable[..., Any] | None
    failure: str = "0"
    symbol: str = ""

    @property
    def prototype(self) -> prototypes.Prototype:
        return _parsed(self.text)


_parsed = functools.cache(prototypes.parse)

# By the text of the prototype, so that a library from other declarations does not find its own.
DECLARED: dict[str, Export] = {}


class Header:
    """Declares the functions that a Python module adds to a header. See `prototypes`."""

    def __init__(self, path: str, module: str) -> None:
        self._path, self._module = path, module

    def __call__(self, prototype: str, failure: str = "0", symbol: str = "") -> Callable[[F], F]:
        def declare(function: F) -> F:
            text = " ".join(prototype.split())
            DECLARED[text] = Export(self._path, self._module, text, function, failure, symbol)
            return function

        return declare

    def deleter(self, name: str, type: str) -> None:
        text = f"void {name}({type}* handle)"
        DECLARED[text] = Export(self._path, self._module, text, None)


def all_exports() -> list[Export]:
    for module in pkgutil.iter_modules(functions.__path__, f"{functions.__name__}."):
        importlib.import_module(module.name)
    return sorted(DECLARED.values(), key=lambda export: export.module)
