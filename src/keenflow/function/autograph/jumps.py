"""Replaces `return`, `break` and `continue` by flags, so that every block runs to its end.

A `for` that can stop early gets the attribute `stops`, the names of the flags that end it.
"""

import ast
import itertools
from typing import Any

from keenflow.function.autograph import syntax
from keenflow.function.autograph.syntax import RESULT, RETURNED, assign, call, load

Block = list[Any]
Flags = set[str]


def remove_jumps(function: ast.FunctionDef) -> None:
    """Rewrites a function, and the functions in it, in place."""
    if not syntax.can_convert(function):
        return
    nodes = list(syntax.own_nodes(function.body))
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            remove_jumps(node)
    if not any(map(syntax.is_site, nodes)):
        return
    returns = [node for node in nodes if isinstance(node, ast.Return)]
    if returns in ([], function.body[-1:]):
        last = [function.body.pop()] if returns else []
        function.body = _Lowering().block(function.body)[0] + last
        return
    if not _ends(function.body, surely=False):
        function.body += syntax.at_line_of(function.body[-1], [ast.Return(None)])
    function.body = [
        _set(RETURNED, False),
        assign(RESULT, syntax.member("NO_RESULT")),
        *_Lowering().block(function.body)[0],
        ast.Return(call("result", load(RESULT))),
    ]


def _ends(block: Block, surely: bool = True) -> bool:
    """Whether no path goes past the block's end. Unless `surely`, none swallows an exception."""
    match block[-1] if block else None:
        case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
            return True
        case ast.If(body=body, orelse=orelse):
            return _ends(body, surely) and _ends(orelse, surely)
        case ast.With(body=body) if not surely:
            return _ends(body, surely)
        case ast.Try(body=body, orelse=orelse, handlers=handlers) if not surely:
            return all(_ends(x, surely) for x in [body + orelse, *[h.body for h in handlers]])
        case ast.While(test=ast.Constant(value=value), body=body) if value and not surely:
            return not any(isinstance(x, ast.Break) for x in syntax.own_nodes(body))
    return False


def _set(flag: str, value: bool) -> ast.Assign:
    return assign(flag, ast.Constant(value))


def none_of(flags: Flags) -> ast.Call:
    return call("none_of", *map(load, sorted(flags)))


class _Lowering:
    """Each method returns the new statements, and the flags that they may raise."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._loops: list[int] = []

    def block(self, statements: Block) -> tuple[Block, Flags]:
        done: Block = []
        for place, statement in enumerate(statements):
            rest = statements[place + 1 :]
            if isinstance(statement, ast.If) and _ends(statement.body) != _ends(statement.orelse):
                # The rest belongs to the branch that goes on, and then needs no flag.
                (statement.orelse if _ends(statement.body) else statement.body).extend(rest)
                rest = []
            lowered, flags = self._statement(statement)
            done += syntax.at_line_of(statement, lowered)
            if flags or not rest:
                guarded, more = self._unless(flags, rest)
                return done + guarded, flags | more
        return done, set()

    def _unless(self, flags: Flags, statements: Block) -> tuple[Block, Flags]:
        lowered, raised = self.block(statements)
        if flags and lowered:
            lowered = syntax.at_line_of(statements[0], [ast.If(none_of(flags), lowered, [])])
        return lowered, raised

    def _statement(self, node: Any) -> tuple[Block, Flags]:
        match node:
            case ast.Return(value=value):
                result = ast.copy_location(assign(RESULT, value or ast.Constant(None)), node)
                return [result, _set(RETURNED, True)], {RETURNED}
            case ast.Break() | ast.Continue():
                flag = f"{type(node).__name__.lower()}{self._loops[-1]}__"
                return [_set(flag, True)], {flag}
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.If():
                return [node], self._within(node, "body") | self._within(node, "orelse")
            case ast.With():
                return [node], self._within(node, "body")
            case ast.Match(cases=cases):
                return [node], set().union(*[self._within(case, "body") for case in cases])
        return [node], set()

    def _within(self, node: Any, field: str) -> Flags:
        lowered, flags = self.block(getattr(node, field))
        setattr(node, field, lowered)
        return flags

    def _loop(self, node: Any) -> tuple[Block, Flags]:
        self._loops.append(number := next(self._numbers))
        node.options = _take_options(node)
        flags = self._within(node, "body")
        self._loops.pop()
        broke, continued = f"break{number}__", f"continue{number}__"
        if continued in flags:
            node.body.insert(0, _set(continued, False))
        node.stops = stops = flags - {continued}
        if stops and isinstance(node, ast.While):
            node.test = ast.copy_location(
                ast.BoolOp(ast.And(), [none_of(stops), node.test]), node.test
            )
        after, raised = self._unless(stops, node.orelse)
        node.orelse = []
        before = [_set(broke, False)] if broke in flags else []
        return [*before, node, *after], (stops - {broke}) | raised

    def _try(self, node: Any) -> tuple[Block, Flags]:
        flags = self._within(node, "body")
        node.orelse, raised = self._unless(flags, node.orelse)
        for handler in node.handlers:
            raised |= self._within(handler, "body")
            # An exception on the way out cancels the jump.
            handler.body[:0] = [_set(flag, False) for flag in sorted(flags)]
        return [node], flags | raised | self._within(node, "finalbody")


def _take_options(loop: Any) -> ast.expr | None:
    """Removes a leading call of `set_loop_options`, which is needed before the loop is traced."""
    match loop.body[0]:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) as found):
            if name == "set_loop_options":
                loop.body[0] = ast.copy_location(ast.Pass(), found)
                return found
    return None
