"""A short hash of a sample or a probe, by which an answer to an older version is found stale.

It covers a function's syntax tree and the test code and data that the function refers to, so it
does not depend on layout, comments or the version of Python.
"""

import ast
import functools
import hashlib
from pathlib import Path
from types import FunctionType

import numpy as np

_TESTS = Path(__file__).resolve().parent


def fingerprint(*values):
    return hashlib.sha256(_describe(values, ()).encode()).hexdigest()[:8]


def _describe(value, within):
    if any(value is outer for outer in within):
        return "itself"
    within = (*within, value)
    if isinstance(value, np.ndarray | np.generic):
        elements = value.tolist() if value.dtype == object else value.tobytes().hex()
        return f"{value.dtype}{value.shape}{_describe(elements, within)}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({','.join(_describe(item, within) for item in value)})"
    if isinstance(value, dict):
        return _describe(list(value.items()), within)
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords), within)
    if isinstance(value, FunctionType) and _is_test_case(value.__code__.co_filename):
        syntax, names = _syntax(value.__code__)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        return syntax + _describe((value.__defaults__, value.__kwdefaults__, cells, used), within)
    if isinstance(value, bool | int | float | complex | str | bytes | slice | range):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)


@functools.cache
def _is_test_case(filename):
    path = Path(filename).resolve()
    return path.is_relative_to(_TESTS) and path.parent.name in ("records", "probes", "definitions")


@functools.cache
def _functions_by_line(filename):
    found = {}
    for node in ast.walk(ast.parse(Path(filename).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            first = (getattr(node, "decorator_list", None) or [node])[0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _syntax(code):
    """The text of a function's tree, and the names in it."""
    nodes = _functions_by_line(code.co_filename)[code.co_firstlineno]
    if len(nodes) > 1:
        # Several start on this line. Take the innermost whose body holds all the instructions.
        starts = [(line, column) for line, _, column, end in code.co_positions() if column and end]
        holders = [node for node in nodes if all(_holds(node, start) for start in starts)]
        nodes = holders or nodes
    return _summarize(nodes[-1])


def _holds(node, position):
    first = node.body if isinstance(node, ast.Lambda) else node
    return (first.lineno, first.col_offset) <= position <= (node.end_lineno, node.end_col_offset)


@functools.cache
def _summarize(node):
    parts = [node.args, *(node.body if isinstance(node.body, list) else [node.body])]
    names = {x.id for part in parts for x in ast.walk(part) if isinstance(x, ast.Name)}
    return _dump(parts), sorted(names)


def _dump(node):
    """Like `ast.dump`, without the empty fields that differ between versions of Python."""
    if isinstance(node, list):
        return "[" + ",".join(map(_dump, node)) + "]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [f"{name}={_dump(x)}" for name, x in ast.iter_fields(node) if x not in (None, [])]
    return f"{type(node).__name__}({','.join(fields)})"
