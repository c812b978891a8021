"""Cuts the blocks of a `Flow` out of the terms around it, and drops the state that nobody reads."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from keenflow.core import dtypes
from keenflow.core.lowering import NotLowered
from keenflow.jit.terms import (
    Block,
    Flow,
    Input,
    Outcome,
    Parameter,
    Ramp,
    RoomCheck,
    Splat,
    Term,
    View,
    reachable,
)


def parameter_like(x: Term) -> Parameter:
    if x.dtype not in x.builder.native_dtypes:
        raise NotLowered
    return Parameter(x.builder, x.dtype, x.shape)


def made_since(start: int, blocks: Sequence[Block]) -> list[Term]:
    """The terms of the blocks whose serials are above `start`, in topological order."""
    return reachable((root for block in blocks for root in block.roots), start)


def varying(start: int, block: Block) -> set[Term]:
    """The terms that a loop must compute in each turn. The others are computed before it."""
    found: set[Term] = {
        *block.writes,
        *(x for x in block.checks if isinstance(x, Flow | RoomCheck)),
    }
    for term in made_since(start, [block]):
        if not found.isdisjoint(term.args):
            found.add(term)
    return found


def conditional(start: int, blocks: Sequence[Block]) -> set[Term]:
    """The terms that are computed only if their branch is taken."""
    return {term for term in made_since(start, blocks) if not isinstance(term, Input)}


def enclosed(
    initial: Mapping[Parameter, Term],
    selector: Parameter,
    blocks: Sequence[Block],
    inner: Collection[Term],
    earlier: Sequence[Term],
    aliases: Mapping[Term, Parameter] | None = None,
) -> Flow:
    """A flow whose blocks compute the `inner` terms, and read all others through parameters.

    It runs after the `earlier` checks. `aliases` are outer terms that the blocks find in the state.
    """
    inputs = dict(initial)
    twins: dict[Term, Term] = {**{p: p for p in initial}, **(aliases or {})}

    def twin(term: Term) -> Term:
        if term not in twins:
            if isinstance(term, Splat | Ramp):
                return term
            if term in inner or isinstance(term, View):
                twins[term] = copy.copy(term)
                twins[term].args = tuple(map(twin, term.args))
            else:
                twins[term] = stand_in = parameter_like(term)
                inputs[stand_in] = term
        return twins[term]

    # In order, so that the recursion stays shallow.
    for term in sorted(inner, key=lambda term: term.serial):
        twin(term)
    cut = [mapped(block, twin) for block in blocks]
    flow = Flow(selector.builder, dtypes.bool, (), *inputs.values(), *earlier)
    flow.parameters, flow.state, flow.selector = tuple(inputs), tuple(initial), selector
    flow.blocks = cut
    return flow


def mapped(block: Block, twin: Callable[[Term], Term]) -> Block:
    writes = {parameter: twin(value) for parameter, value in block.writes.items()}
    return Block(writes, list(map(twin, block.checks)))


def outcome(flow: Flow, parameter: Parameter) -> Outcome:
    term = Outcome(flow.builder, parameter.dtype, parameter.shape, flow)
    term.parameter = parameter
    return term


def prune(roots: Iterable[Term]) -> list[Flow]:
    """Leaves each flow, at any depth, with only the parameters that the roots depend on."""
    live: set[Term] = set()
    sources: dict[Term, list[Term]] = {}
    flows: list[Flow] = []
    pending = list(roots)
    while pending:
        term = pending.pop()
        if term in live:
            continue
        live.add(term)
        if isinstance(term, Flow):
            flows.append(term)
            for parameter, arg in zip(term.parameters, term.args, strict=False):
                written = [b.writes[parameter] for b in term.blocks if parameter in b.writes]
                sources[parameter] = [arg, *written]
            checks = [check for block in term.blocks for check in block.checks]
            pending += [term.selector, *checks, *term.args[len(term.parameters) :]]
        elif isinstance(term, Outcome):
            # The flow is on top, so it lists the sources of the parameter first.
            pending += [term.parameter, *term.args]
        else:
            pending += sources.get(term, term.args)
    for flow in flows:
        kept = {p: arg for p, arg in zip(flow.parameters, flow.args, strict=False) if p in live}
        flow.args = (*kept.values(), *flow.args[len(flow.parameters) :])
        flow.parameters, flow.state = tuple(kept), tuple(p for p in flow.state if p in live)
        flow.blocks = [
            Block({p: value for p, value in block.writes.items() if p in live}, block.checks)
            for block in flow.blocks
        ]
    return flows
