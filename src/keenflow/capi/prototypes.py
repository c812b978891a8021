"""Reads the C prototypes with which the library's functions are declared.

A prototype is plain C, with these marks, which the header leaves out:

- `T x[n]` is a pointer to as many elements as the parameter `n` says. Python gets a list, or bytes
  for `void` and `char`, and does not get `n`. With a negative `n`, it gets None.
- `result T x[n]` takes the handles of the list that Python returns. With `[*n]`, Python gets the
  room that `*n` states, and the list's length is written back.
- `optional` lets a pointer be null. Python then gets None.
- `borrowed`, before the return type, says that something else keeps the returned handle alive.
- `allocated`, in the same place, gives the caller a copy of the returned text, to `free`.
- The parameter `status` gets the function's error, or OK.
"""

import re
from typing import NamedTuple

_FUNCTION = re.compile(r"(borrowed |allocated )?(.+?) ?(\w+)\((.*)\)")
_CALLBACK = re.compile(r"(.+?) ?\(\*(\w+)\)\((.*)\)")
_VARIABLE = re.compile(r"(.+?) ?(\w+)(?:\[(\*?\w+)\])?")
_OUTER_COMMAS = re.compile(r",(?![^(]*\))")


class Parameter(NamedTuple):
    """For an array, `type` is that of an element. For a callback, it is the return type."""

    type: str
    name: str
    length: str | None = None
    callback: tuple["Parameter", ...] | None = None
    is_optional: bool = False
    is_result: bool = False
    # It is the `n` of a `[*n]`.
    is_room: bool = False

    @property
    def bare(self) -> str:
        return bare(self.type)

    @property
    def is_status(self) -> bool:
        return self.name == "status"

    def __str__(self) -> str:
        if self.callback is not None:
            return f"{self.type} (*{self.name})({_listed(self.callback)})"
        return f"{self.type}{'*' * bool(self.length)} {self.name}"


class Prototype(NamedTuple):
    returns: str
    name: str
    parameters: tuple[Parameter, ...]
    is_borrowed: bool = False
    is_allocated: bool = False

    @property
    def passed(self) -> list[Parameter]:
        """The parameters that the Python function has."""
        lengths = {x.length for x in self.parameters}
        hidden = {"status", *lengths}
        return [x for x in self.parameters if x.name not in hidden and not x.is_result]

    def __str__(self) -> str:
        return f"{self.returns} {self.name}({_listed(self.parameters)})"


def bare(type: str) -> str:
    """The type without its `const`s."""
    return re.sub(r" ?\bconst\b ?", "", type)


def parse(text: str) -> Prototype:
    text = " ".join(text.split())
    head, _, rest = text.partition("(")
    found = _FUNCTION.fullmatch(f"{head}()")
    assert found is not None, text
    listed = _parameters(rest[:-1])
    lengths = {x.length for x in listed}
    marked = tuple(x._replace(is_room=f"*{x.name}" in lengths) for x in listed)
    return Prototype(found[2], found[3], marked, found[1] == "borrowed ", found[1] == "allocated ")


def parameter(text: str) -> Parameter:
    words = text.split()
    marks = {"is_optional": "optional" in words, "is_result": "result" in words[:-1]}
    text = " ".join(words[sum(marks.values()) :])
    if found := _CALLBACK.fullmatch(text):
        return Parameter(found[1], found[2], None, _parameters(found[3]), **marks)
    found = _VARIABLE.fullmatch(text)
    assert found is not None, text
    return Parameter(found[1], found[2], found[3], None, **marks)


def _parameters(text: str) -> tuple[Parameter, ...]:
    return () if text.strip() == "void" else tuple(map(parameter, _OUTER_COMMAS.split(text)))


def _listed(parameters: tuple[Parameter, ...]) -> str:
    return ", ".join(map(str, parameters)) or "void"
