"""Finds the TensorFlow names that Python source uses, without running it."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from keenflow.alias import modules


def used_names(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Each line's dotted names, from `tensorflow` on. A binding holds for the whole file."""
    bound: dict[str, str] = {}
    nodes = list(ast.walk(tree))
    for node in nodes:
        for local, meaning, imported in _imports(node):
            if imported.partition(".")[0] == "tensorflow":
                bound[local] = meaning
                yield node.lineno, imported  # type: ignore[attr-defined]
    for node in sorted((x for x in nodes if isinstance(x, ast.Assign)), key=lambda x: x.lineno):
        meaning = _dotted(node.value, bound) or ""
        if meaning and inspect.ismodule(_look_up(meaning)[0]):
            bound.update({x.id: meaning for x in node.targets if isinstance(x, ast.Name)})
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if is_read and id(node) not in inner and (name := _dotted(node, bound)):
            yield node.lineno, name  # type: ignore[attr-defined]


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """The name that each import binds, what that name means, and what is imported."""
    if isinstance(node, ast.Import):
        for entry in node.names:
            top = entry.name.partition(".")[0]
            yield entry.asname or top, entry.name if entry.asname else top, entry.name
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        for entry in node.names:
            full = f"{node.module}.{entry.name}".removesuffix(".*")
            yield entry.asname or entry.name, full, full


def _dotted(node: ast.AST, bound: dict[str, str]) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name) or node.id not in bound:
        return None
    return ".".join([bound[node.id], *reversed(parts)])


def is_missing(name: str) -> bool:
    return not _look_up(name)[1]


def _look_up(name: str) -> tuple[Any, bool]:
    """The member, and whether it is there. Only modules and classes are looked into."""
    found: Any = modules.find("tensorflow")
    for part in name.split(".")[1:]:
        if not (inspect.ismodule(found) or inspect.isclass(found)):
            break
        try:
            found = getattr(found, part)
        except (AttributeError, ImportError):
            return None, False
    return found, True
