"""Which variables a statement on tensors must pass on. malt does the data-flow analysis."""

import ast
from typing import Any, NamedTuple

from malt.pyct import anno, cfg, qual_names, transformer
from malt.pyct.static_analysis import activity, liveness, reaching_fndefs

from keenflow.function.autograph import syntax
from keenflow.function.autograph.rewriting import sites_of


class Flow(NamedTuple):
    """The targets that a statement assigns: names, then paths such as `a.b` and `a["c"]`."""

    carried: list[ast.expr]
    dropped: list[ast.expr]


def analyse(function: ast.FunctionDef) -> list[Flow]:
    """A flow for each site of a function without jumps. The tree is used up."""
    sites = sites_of(function)
    assigned = [_targets(site) for site in sites]
    outliving = {
        site: shared
        for scope in ast.walk(function)
        if isinstance(scope, ast.FunctionDef) and (shared := _shared_names(scope))
        for site in filter(syntax.is_site, syntax.own_nodes(scope.body))
    }
    _Simplifier().generic_visit(function)
    context = transformer.Context(None, None, None)
    graphs = cfg.build(function)
    activity.resolve(qual_names.resolve(function), context, None)
    liveness.resolve(reaching_fndefs.resolve(function, context, graphs), context, graphs)
    return [
        _flow(site, *targets, outliving.get(site, set()))
        for site, targets in zip(sites, assigned, strict=True)
    ]


def _shared_names(function: ast.FunctionDef) -> set[str]:
    """Names that another function may read at any time, which malt does not follow."""
    nodes = ast.walk(function)
    return {name for x in nodes if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names}


def _targets(site: Any) -> tuple[set[str], dict[str, ast.expr]]:
    inside = [*site.body, *site.orelse]
    if not isinstance(site, ast.If):
        inside.append(site.target if isinstance(site, ast.For) else site.test)
    paths: dict[str, ast.expr] = {
        ast.unparse(node): node
        for node in syntax.own_nodes(inside)
        if isinstance(node, ast.Attribute | ast.Subscript)
        if isinstance(node.ctx, ast.Store) and _is_path(node)
    }
    return syntax.bound_names(inside), paths


def _is_path(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(value=owner):
            return _is_path(owner)
        case ast.Subscript(value=owner, slice=key):
            return _is_path(owner) and _is_path(key)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
            return True
    return isinstance(node, ast.Name | ast.Constant)


def _flow(site: Any, names: set[str], paths: dict[str, ast.expr], outliving: set[str]) -> Flow:
    before, after = [
        set(map(str, anno.getanno(site, key, default=())))
        for key in (anno.Static.LIVE_VARS_IN, anno.Static.LIVE_VARS_OUT)
    ]
    live = after | outliving
    if not isinstance(site, ast.If):
        live |= before | getattr(site, "stops", set())
    if isinstance(site, ast.While):
        # A staged loop tests at the end of a turn, and hands the test's variables to the next.
        live |= syntax.bound_names([site.test])
    # A path through a name that is first given its value inside does not exist outside.
    fresh = names - before
    lasting = [
        path
        for _, path in sorted(paths.items())
        if fresh.isdisjoint(x.id for x in ast.walk(path) if isinstance(x, ast.Name))
    ]
    carried, dropped = [[*map(syntax.load, sorted(x))] for x in (names & live, names - live)]
    return Flow([*carried, *lasting], [*dropped])


class _Simplifier(ast.NodeTransformer):
    """Says what malt cannot analyse in terms that it can, with the same reads."""

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        node.name = None
        return self.generic_visit(node)

    def visit_TryStar(self, node: Any) -> Any:
        return self.generic_visit(ast.Try(node.body, node.handlers, node.orelse, node.finalbody))

    def visit_Match(self, node: ast.Match) -> Any:
        branches = [ast.If(case.guard or ast.Constant(True), case.body, []) for case in node.cases]
        return [ast.Expr(node.subject), *map(self.visit, branches)]

    def visit_ClassDef(self, node: Any) -> Any:
        names = [syntax.load(x.id) for x in ast.walk(node) if isinstance(x, ast.Name)]
        return syntax.assign(node.name, ast.Tuple([*names], ast.Load()))

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_For(self, node: Any) -> Any:
        """malt takes the target to be assigned even if the loop never turns."""
        node.body.insert(0, ast.Assign([node.target], ast.Constant(None)))
        node.target = ast.Name("item__", ast.Store())
        if stops := getattr(node, "stops", None):
            node.body.append(ast.Expr(ast.Tuple([*map(syntax.load, stops)], ast.Load())))
        return self.generic_visit(node)
