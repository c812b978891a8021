"""Small questions about syntax trees, and the pieces that rewritten ones are made of."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

RUNTIME = "ag__"
RESULT = "result__"
RETURNED = "returned__"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_PYTHON_PREDICATES = ("isinstance", "issubclass", "hasattr", "callable")
_READS_FRAME = ("eval", "exec", "locals")


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """The nodes and all that is below them, but not the bodies of functions and classes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that the statements assign or delete in their own scope."""
    found = list(own_nodes(nodes))
    targets = [x.target for x in found if isinstance(x, ast.comprehension)]
    private = {id(x) for x in own_nodes(targets)}
    names = set()
    for node in found:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and id(node) not in private:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        # Definitions, handlers and patterns have their names in these fields.
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            names.add(name)
    return names


def can_convert(function: ast.FunctionDef) -> bool:
    """False if moving its statements into inner functions would change what they do."""
    for node in own_nodes(function.body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return False
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id in _READS_FRAME or (node.func.id == "vars" and not node.args):
                return False
        elif any(
            isinstance(x, ast.Return | ast.Break | ast.Continue)
            for x in own_nodes(getattr(node, "finalbody", ()))
        ):
            return False
    return True


def is_python_bool(test: ast.expr) -> bool:
    """True if the syntax alone shows that the expression is no tensor."""
    match test:
        case ast.Compare(ops=ops):
            return all(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in ops)
        case ast.BoolOp(values=values):
            return all(map(is_python_bool, values))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return is_python_bool(operand)
        case ast.Call(func=ast.Name(id=name)):
            return name in _PYTHON_PREDICATES
    return isinstance(test, ast.Constant)


def is_site(node: ast.AST) -> bool:
    """Whether a statement may turn out to depend on a tensor."""
    if isinstance(node, ast.If):
        return not is_python_bool(node.test)
    return isinstance(node, ast.For | ast.While)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def member(name: str) -> ast.Attribute:
    return ast.Attribute(load(RUNTIME), name, ast.Load())


def call(name: str, *arguments: ast.expr) -> ast.Call:
    """A call of a method of the `Runtime`."""
    return ast.Call(member(name), list(arguments), [])


def deferred(body: ast.expr, *parameters: str) -> ast.Lambda:
    arguments = ast.arguments([], [ast.arg(x) for x in parameters], None, [], [], None, [])
    return ast.Lambda(arguments, body)


def at_line_of(origin: Any, nodes: list[Any]) -> list[Any]:
    """Places new statements at a statement's first line, which tracebacks will then show."""
    for node in nodes:
        if not hasattr(node, "lineno"):
            node.lineno = node.end_lineno = origin.lineno
            node.col_offset = origin.col_offset
            node.end_col_offset = origin.col_offset
    return nodes
