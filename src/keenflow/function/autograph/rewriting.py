"""Rewrites a function without jumps so that its control flow and its calls go through `ag__`.

    if x > 0:          def then0__():
        y = f(x)           nonlocal y
                           y = ag__.callee(f)(x)
                       ag__.if_(0, x > 0, then0__, None)

The new nodes keep the positions of the old, so a traceback shows the user's own lines.
"""

import ast
from collections.abc import Sequence
from typing import Any

from keenflow.function.autograph import syntax
from keenflow.function.autograph.jumps import none_of
from keenflow.function.autograph.source import define
from keenflow.function.autograph.syntax import call, deferred, load


def _none() -> ast.expr:
    return ast.Constant(None)


def sites_of(function: ast.FunctionDef) -> list[Any]:
    """The statements that may depend on tensors, in the order of their numbers."""
    return list(filter(syntax.is_site, ast.walk(function)))


def rewrite(function: ast.FunctionDef, asserts: bool) -> None:
    _Rewriter(sites_of(function), asserts).visit(function)


class _Scope:
    """The function that is being rewritten."""

    def __init__(self, function: ast.FunctionDef) -> None:
        nodes = list(syntax.own_nodes(function.body))
        self.globals = {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
        self.nonlocals = {name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names}
        self.moved: set[str] = set()
        self.receiver = next((x.arg for x in function.args.posonlyargs + function.args.args), None)

    def declarations(self, shared: set[str]) -> list[ast.stmt]:
        pairs = (ast.Global, self.globals), (ast.Nonlocal, shared - self.globals)
        return [kind(sorted(names)) for kind, names in pairs if names]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, sites: Sequence[ast.stmt], asserts: bool) -> None:
        self._numbers = {site: number for number, site in enumerate(sites)}
        self._asserts = asserts
        self._scopes: list[_Scope] = []

    def visit(self, node: Any) -> Any:
        result = super().visit(node)
        if result is not node and hasattr(node, "lineno"):
            if isinstance(result, list):
                return syntax.at_line_of(node, result)
            return ast.copy_location(result, node)
        return result

    def _unchanged(self, node: Any) -> Any:
        return node

    # Methods are converted when they are called.
    visit_ClassDef = visit_AsyncFunctionDef = visit_arg = visit_Constant = visit_Name = _unchanged

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if not syntax.can_convert(node):
            return node
        self._scopes.append(scope := _Scope(node))
        node.body = self._block(node.body)
        self._scopes.pop()
        # An annotation makes a name local without giving it a value.
        own = sorted(scope.moved - scope.globals - scope.nonlocals)
        annotations = [
            ast.AnnAssign(ast.Name(x, ast.Store()), load("object"), None, 1) for x in own
        ]
        start = int(ast.get_docstring(node, clean=False) is not None)
        node.body[start:start] = scope.declarations(scope.nonlocals) + annotations
        return node

    def _block(self, statements: Sequence[ast.stmt]) -> list[Any]:
        results = map(self.visit, statements)
        return [x for result in results for x in (result if isinstance(result, list) else [result])]

    def _inner(self, name: str, statements: Sequence[ast.stmt], *parameters: str) -> Any:
        """The statements as a function that shares their variables."""
        scope, names = self._scopes[-1], syntax.bound_names(statements)
        scope.moved |= names
        return define(name, scope.declarations(names) + self._block(statements), *parameters)

    # Statements

    def visit_Global(self, node: ast.AST) -> Any:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A shared name cannot be annotated."""
        return self.visit(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_If(self, node: ast.If) -> Any:
        if node not in self._numbers:
            return self.generic_visit(node)
        number = self._numbers[node]
        then = self._inner(f"then{number}__", node.body)
        others = [self._inner(f"else{number}__", node.orelse)] if node.orelse else []
        orelse = load(others[0].name) if others else _none()
        run = call("if_", ast.Constant(number), self.visit(node.test), load(then.name), orelse)
        return [then, *others, ast.Expr(run)]

    def visit_While(self, node: ast.While) -> Any:
        number = self._numbers[node]
        test = self._inner(f"test{number}__", [ast.copy_location(ast.Return(node.test), node.test)])
        body = self._inner(f"body{number}__", node.body)
        run = call("while_", ast.Constant(number), load(test.name), load(body.name), _options(node))
        return [test, body, ast.Expr(run)]

    def visit_For(self, node: Any) -> Any:
        number = self._numbers[node]
        unpack = ast.copy_location(ast.Assign([node.target], load("item__")), node.target)
        body = self._inner(f"body{number}__", [unpack, *node.body], "item__")
        goes_on = deferred(none_of(node.stops)) if node.stops else _none()
        arguments = self.visit(node.iter), goes_on, load(body.name), _options(node)
        return [body, ast.Expr(call("for_", ast.Constant(number), *arguments))]

    def visit_Assert(self, node: ast.Assert) -> Any:
        self.generic_visit(node)
        if self._asserts and not _assigns(node):
            node.test = call("holds", node.test, deferred(node.msg or _none()))
        return node

    # Expressions

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(value=ast.Name(id=syntax.RUNTIME)):
                pass
            case ast.Name(id="super"):
                if not node.args and (receiver := self._scopes[-1].receiver):
                    node.args = [load("__class__"), load(receiver)]
            case _:
                node.func = ast.copy_location(call("callee", node.func), node.func)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        stays = syntax.is_python_bool(node.test) or _assigns(node.body, node.orelse)
        self.generic_visit(node)
        return (
            node if stays else call("pick", node.test, deferred(node.body), deferred(node.orelse))
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        stays = not isinstance(node.op, ast.Not) or syntax.is_python_bool(node)
        self.generic_visit(node)
        return node if stays else call("not_", node.operand)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        stays = all(map(syntax.is_python_bool, node.values[:-1])) or _assigns(*node.values[1:])
        self.generic_visit(node)
        if stays:
            return node
        *firsts, result = node.values
        for first in reversed(firsts):
            result = call(
                "and_" if isinstance(node.op, ast.And) else "or_", first, deferred(result)
            )
        return result

    def visit_Compare(self, node: ast.Compare) -> Any:
        """`a < b < c` is `a < b and b < c`, with `b` evaluated once."""
        if len(node.ops) == 1 or _assigns(node):
            return self.generic_visit(node)
        first = ast.Compare(load("left__"), node.ops[:1], [load("middle__")])
        rest = self.visit(ast.Compare(load("middle__"), node.ops[1:], node.comparators[1:]))
        both = deferred(call("and_", first, deferred(rest)), "left__", "middle__")
        return ast.Call(both, [self.visit(node.left), self.visit(node.comparators[0])], [])


def _assigns(*nodes: ast.AST) -> bool:
    """An assignment expression would be lost in a lambda."""
    return any(isinstance(x, ast.NamedExpr) for x in syntax.own_nodes(nodes))


def _options(loop: Any) -> ast.expr:
    return deferred(loop.options) if loop.options else _none()
