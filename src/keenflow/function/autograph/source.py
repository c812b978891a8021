"""Finds the syntax tree of a code object."""

import ast
import copy
import dis
import functools
import inspect
import itertools
import linecache
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import Any

from keenflow.core.locks import new_lock

# These instructions are not placed within the body of their lambda.
_FRAMING = ("RESUME", "RETURN", "COPY_FREE_VARS", "MAKE_CELL")
_parsing = new_lock()


class Source:
    """The text of a function's file, as it was when the function was first converted."""

    def __init__(self, code: CodeType, namespace: Mapping[str, Any]) -> None:
        self.code = code
        self._lines = linecache.getlines(code.co_filename, dict(namespace))
        scopes = [*code.co_qualname.split(".")[:-1], ""]
        pairs = itertools.pairwise(scopes)
        classes = [name for name, after in pairs if name[0] != "<" and after != "<locals>"]
        self.class_name = classes[-1] if classes else None

    def parse(self) -> ast.FunctionDef | None:
        """A new tree with the file's positions. A lambda comes as a `def`."""
        if not 0 < self.code.co_firstlineno <= len(self._lines):
            return None
        try:
            found = self._lambda() if self.code.co_name == "<lambda>" else self._definition()
        except (SyntaxError, ValueError):
            return None
        if found is None:
            return None
        names = {
            self.mangled(x.arg) for x in ast.iter_child_nodes(found.args) if type(x) is ast.arg
        }
        # A file that was edited since it was loaded may have another function at that line.
        given = inspect.getargs(self.code)
        return found if names == {*given.args, given.varargs, given.varkw} - {None} else None

    def mangled(self, name: str) -> str:
        """The name that the compiler gives to a private one within a class."""
        owner = (self.class_name or "").lstrip("_")
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if owner and is_private else name

    def _definition(self) -> ast.FunctionDef | None:
        try:
            tree = _parse(self._own_lines())
            return self._find(tree)
        except SyntaxError:
            return copy.deepcopy(self._find(_parse_file("".join(self._lines))))

    def _own_lines(self) -> str:
        """Just the function, at its own line, since parsing a whole file takes far longer."""
        lines, start = self._lines, self.code.co_firstlineno - 1
        margin = _margin(lines[start])
        end = max(last or 0 for _, last, _, _ in self.code.co_positions())
        while end < len(lines) and (
            lines[end].strip()[:1] in ("", "#") or _margin(lines[end]) > margin
        ):
            end += 1
        above = "\n" * (start - 1) + "if 1:\n" if margin else "\n" * start
        return above + "".join(lines[start:end])

    def _find(self, tree: ast.AST) -> ast.FunctionDef | None:
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == self.code.co_name:
                first = min([node.lineno, *[x.lineno for x in node.decorator_list]])
                if first == self.code.co_firstlineno:
                    return node
        return None

    def _lambda(self) -> ast.FunctionDef | None:
        spans = [
            ((at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
            for instruction in dis.get_instructions(self.code)
            if (at := instruction.positions) and at.end_col_offset
            if not instruction.opname.startswith(_FRAMING)
        ]
        on_line = _lambdas("".join(self._lines)).get(self.code.co_firstlineno, ())
        around = [node for node in on_line if _covers(node.body, spans)]
        if not around or (len(around) > 1 and not spans):
            return None
        node = copy.deepcopy(max(around, key=lambda each: each.col_offset))
        body = ast.copy_location(ast.Return(node.body), node.body)
        definition = define("lambda_", [body])
        definition.args = node.args
        return ast.copy_location(definition, node)


def define(name: str, body: list[Any], *parameters: str) -> ast.FunctionDef:
    arguments = ast.arguments([], [ast.arg(x) for x in parameters], None, [], [], None, [])
    fields: dict[str, Any] = {"decorator_list": [], "type_params": []}
    return ast.FunctionDef(name=name, args=arguments, body=body, **fields)


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip())


def _covers(node: ast.expr, spans: Sequence[Any]) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(start <= first and last <= end for first, last in spans)


def _parse(text: str) -> ast.Module:
    # CPython 3.11 counts the depth of the tree being built in one variable for all threads.
    with _parsing:
        return ast.parse(text)


_parse_file = functools.lru_cache(maxsize=4)(_parse)


@functools.lru_cache(maxsize=16)
def _lambdas(text: str) -> dict[int, list[ast.Lambda]]:
    found: dict[int, list[ast.Lambda]] = {}
    for node in ast.walk(_parse(text)):
        if isinstance(node, ast.Lambda):
            found.setdefault(node.lineno, []).append(node)
    return found
