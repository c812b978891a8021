"""Reads and writes the Python variables of a converted statement, through its closures."""

import ast
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.function.autograph.liveness import Flow
from keenflow.function.autograph.syntax import RESULT

UNDEFINED: Any = type("Undefined", (), {"__repr__": lambda self: "<undefined>"})()


class Variables:
    """The state of one run of a statement. A variable with no value reads as `UNDEFINED`."""

    def __init__(self, flow: Flow, blocks: Sequence[Any], mangled: Callable[[str], str]) -> None:
        self._flow = flow
        self._mangled = mangled
        self._globals = blocks[0].__globals__
        self._cells = {
            name: cell
            for block in filter(None, blocks)
            for name, cell in zip(block.__code__.co_freevars, block.__closure__ or (), strict=True)
        }
        self._dropped = list(map(self._read, flow.dropped))
        self.names = list(map(ast.unparse, flow.carried))
        self.titles = ["the returned value" if x == RESULT else repr(x) for x in self.names]

    def get(self) -> list[Any]:
        return list(map(self._read, self._flow.carried))

    def set(self, values: Sequence[Any]) -> None:
        """The variables that are not carried go back to what they were before the statement."""
        targets = [*self._flow.dropped, *self._flow.carried]
        for target, value in zip(targets, [*self._dropped, *values], strict=True):
            self._write(target, value)

    def set_only(self, values: Sequence[Any]) -> None:
        """What is not carried is deleted, so that a stale value cannot be read."""
        self.set(values)
        for target in self._flow.dropped:
            self._write(target, UNDEFINED)

    def _read(self, target: ast.expr) -> Any:
        try:
            return self._evaluate(target)
        except (LookupError, AttributeError, ValueError):
            return UNDEFINED

    def _evaluate(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            return ast.literal_eval(node)
        owner, key, is_item = self._place(node)
        return owner[key] if is_item else getattr(owner, key)

    def _place(self, node: Any) -> tuple[Any, Any, bool]:
        if isinstance(node, ast.Subscript):
            return self._evaluate(node.value), self._evaluate(node.slice), True
        if isinstance(node, ast.Attribute):
            return self._evaluate(node.value), self._mangled(node.attr), False
        name = self._mangled(node.id)
        if name in self._cells:
            return self._cells[name], "cell_contents", False
        return self._globals, name, True

    def _write(self, target: ast.expr, value: Any) -> None:
        if value is UNDEFINED:
            with contextlib.suppress(LookupError, AttributeError, ValueError):
                owner, key, is_item = self._place(target)
                (type(owner).__delitem__ if is_item else delattr)(owner, key)
        else:
            owner, key, is_item = self._place(target)
            (type(owner).__setitem__ if is_item else setattr)(owner, key, value)
