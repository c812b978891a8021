"""What a traced function returns, with the place of a graph's output in each tensor's stead."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import nest


class CompositeResult:
    """A composite that was returned. `parts` are its components, as results."""

    __slots__ = ("like", "parts")

    def __init__(self, like: nest.Composite, parts: list[Any]) -> None:
        self.like = like
        self.parts = parts


def describe(returned: Any, add_output: Callable[[Any], int]) -> Any:
    def visit(leaf: Any) -> Any:
        if isinstance(leaf, nest.Composite):
            return CompositeResult(leaf, describe(list(leaf._components()), add_output))
        return None if leaf is None else add_output(leaf)

    return nest.map_structure(visit, returned)


def pack(results: Any, outputs: Sequence[Any]) -> Any:
    kind = type(results)
    if kind is int:
        return outputs[results]
    if kind is CompositeResult:
        return results.like._rebuilt(pack(results.parts, outputs))
    if results is None:
        return None
    return nest.rebuild(results, [pack(child, outputs) for child in nest.children(results)])
