"""A choice between branches, as a `Flow` that runs one of its blocks."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from keenflow.core import dtypes
from keenflow.core.lowering import NotLowered
from keenflow.jit import indexing
from keenflow.jit.flow import blocks
from keenflow.jit.flow.lists import joined, parts_of, with_parts
from keenflow.jit.placement import updated
from keenflow.jit.terms import Blank, Block, Parameter, Term, has_own_buffer, next_serial

if TYPE_CHECKING:
    from keenflow.jit.flow.builder import FlowBuilder


def choose(
    m: "FlowBuilder", index: Term, branches: Sequence[Callable[[], Sequence[Term]]]
) -> Sequence[Term]:
    if (number := indexing.known(index)) is not None:
        return branches[int(number) if 0 <= number < len(branches) else -1]()
    index = m.cast(index, dtypes.int64)
    start, returned, written, checks = next_serial(), [], [], []
    for branch in branches:
        with m.block():
            returned.append(branch())
            written.append(m.written)
            checks.append(m.checks)
    handles = list({handle: None for each in written for handle in each})
    columns = list(zip(*returned, strict=True))
    columns += [tuple(each.get(h) or m.read(h) for each in written) for h in handles]
    columns = [_alike(m, column) for column in columns]
    plain = [part for column in columns for part in _parts(column) if len(set(part)) > 1]
    states = {column: blocks.parameter_like(column[0]) for column in plain}
    arms = [
        Block({parameter: column[arm] for column, parameter in states.items()}, each)
        for arm, each in enumerate(checks)
    ]
    inner = blocks.conditional(start, arms)
    selector = blocks.parameter_like(index)
    initial: dict[Parameter, Term] = {selector: index}
    aliases: dict[Term, Parameter] = {}
    for column, parameter in states.items():
        # A branch that keeps an outer array, or changes a part of it, works on it in place.
        origins = [_origin(value, inner) for value in column]
        origin = next((x for x in origins if x is not None and x not in aliases), None)
        initial[parameter] = origin or m.make(Blank, parameter.dtype, parameter.shape, value=0)
        if origin is not None:
            aliases[origin] = parameter
    flow = blocks.enclosed(initial, selector, arms, inner, m.latest_checks(), aliases)
    m.checks.append(flow)
    outcomes = {column: blocks.outcome(flow, parameter) for column, parameter in states.items()}

    def result(column: Sequence[Term]) -> Term:
        return with_parts(column[0], [outcomes.get(part, part[0]) for part in _parts(column)])

    results = list(map(result, columns))
    count = len(results) - len(handles)
    m.write_back(handles, results[count:])
    return results[:count]


def _alike(m: "FlowBuilder", column: tuple[Term, ...]) -> tuple[Term, ...]:
    """What the branches give for one result, in one shape or form."""
    if len(set(column)) == 1:
        return column
    if column[0].dtype is dtypes.variant:
        form = functools.reduce(functools.partial(joined, m), [m.items(x).form for x in column])
        return tuple(m.items(x).conformed(form) for x in column)
    if any(x.shape != column[0].shape for x in column):
        raise NotLowered
    return column


def _parts(column: Sequence[Term]) -> list[tuple[Term, ...]]:
    return list(zip(*map(parts_of, column), strict=True))


def _origin(value: Term, inner: set[Term]) -> Term | None:
    while value in inner and (source := updated(value)) is not None:
        value = source
    return value if value not in inner and has_own_buffer(value) else None
