"""Turns fused groups into kernels in order, and updates variables in place where that is safe."""

import dataclasses
import heapq
import math
from collections.abc import Mapping, Sequence

from keenflow.core.shapes import Size
from keenflow.jit import bands, forwarding, memory, windows
from keenflow.jit.extents import same
from keenflow.jit.fusion import Group, fuse, owner
from keenflow.jit.loops import (
    Access,
    Buffer,
    Control,
    Indexed,
    Instruction,
    Kernel,
    Plan,
    Product,
    Reduction,
)
from keenflow.jit.placement import Placement, lineage, updates_of
from keenflow.jit.terms import (
    Assemble,
    Blank,
    Block,
    Flow,
    Gather,
    Input,
    Map,
    MatMul,
    Outcome,
    Put,
    Ramp,
    Reduce,
    RoomCheck,
    Scatter,
    Shifted,
    Sliding,
    Splat,
    Term,
    is_computed,
    row_major,
    window,
)


def plan(
    arguments: Sequence[Input],
    results: Sequence[Term],
    writes: Mapping[Input, Term],
    checks: Sequence[Term],
) -> Plan:
    """The kernels that compute `results` and store `writes`, unless one of `checks` is false."""
    given: dict[Term, Buffer] = {term: Buffer(term.dtype, term.shape) for term in arguments}
    kernels, outputs = _schedule(given, results, list(writes.items()), checks, in_block=False)
    result = Plan([given[term] for term in arguments], outputs, kernels)
    memory.place_temporaries(result)
    return result


def _schedule(
    given: Mapping[Term, Buffer],
    results: Sequence[Term],
    writes: Sequence[tuple[Term, Term]],
    checks: Sequence[Term],
    in_block: bool,
) -> tuple[list[Kernel], list[Buffer]]:
    """A block's state is lost if a check fails, so its writes need not wait for them."""
    destined: dict[Term, Term] = {}
    changed: dict[Term, Term] = {}
    replaced: dict[Term, Term] = {}
    for variable, value in writes:
        if steps := lineage(value, variable, through_flows=in_block):
            destined |= dict.fromkeys(steps, variable)
            changed[variable] = value
        elif value is not variable:
            replaced[variable] = _copy(value)
    computed = [_copy(term) if term in destined else _owning(term) for term in results]
    if len(set(computed)) < len(computed):
        computed = [_copy(term) for term in results]
    verdicts = dict.fromkeys(term for term in checks if term not in given)
    roots = dict.fromkeys([*verdicts, *computed, *changed.values(), *replaced.values()])
    groups = fuse(roots)

    places = Placement(groups, given, roots)
    gates = [] if in_block else [places.homes[verdict] for verdict in verdicts]
    places.update_in_place(destined, gates)
    if in_block:
        places.compute_rows_in_place()
    deferred = [pair for pair in changed.items() if places.first(pair[1]) is not pair[0]]
    deferred += [pair for pair in replaced.items() if not places.store_in(*pair, gates)]

    kernels = [_verdict(term, places) for term in dict.fromkeys(checks) if term in given]
    forwarded = forwarding.forwarded(groups, places, roots)
    for group in _in_order(groups):
        kernels += _kernels(group, places, forwarded)
        if not isinstance(group.anchor, Flow):
            kernels += [_verdict(head, places) for head in group.heads if head in verdicts]
    kernels += [_move(value, _access(variable, places), places) for variable, value in deferred]
    kernels = [kernel for kernel in kernels if not any(same(size, 0) for size in kernel.shape)]
    outputs = list(map(places.buffer, computed))
    return bands.join_rows(kernels, {*given.values(), *outputs}), outputs


def _verdict(check: Term, places: Placement) -> Kernel:
    wants_room = isinstance(check, RoomCheck)
    return Kernel((), [], [], verdict=places.buffer(check), wants_room=wants_room)


def _copy(term: Term) -> Map:
    """A copy that is distinct from every other term, so that it can have a buffer to itself."""
    copy = Map(term.builder, term.dtype, term.shape, term)
    copy.primitive = "copy"
    return copy


def _owning(term: Term) -> Term:
    return term if is_computed(term) and not isinstance(term, Shifted) else _copy(term)


def _in_order(groups: list[Group]) -> list[Group]:
    """A topological order that stays as near to the given one as it can."""
    places = {group: place for place, group in enumerate(groups)}
    waiting = {group: len(group.after) for group in groups}
    ready = [places[group] for group in groups if not group.after]
    ordered = []
    while ready:
        ordered.append(groups[heapq.heappop(ready)])
        for later in ordered[-1].before:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, places[later])
    assert len(ordered) == len(groups)
    return ordered


def _access(term: Term, places: Placement) -> Access:
    base, strides, offset = window(term)
    return Access(
        None if isinstance(base, Ramp) else places.buffer(base), term.dtype, strides, offset
    )


class _Body:
    """Numbers the instructions of one loop body. A term that is not computed in it is loaded."""

    def __init__(self, places: Placement) -> None:
        self.instructions: list[Instruction] = []
        self._places = places
        self._positions: dict[Term, int] = {}

    def add(self, term: Term, instruction: Instruction) -> None:
        self._positions[term] = len(self.instructions)
        self.instructions.append(instruction)

    def position(self, term: Term) -> int:
        if term not in self._positions:
            if isinstance(term, Splat):
                self.add(term, Instruction("splat", term.dtype, (), term.value))
            else:
                self.add(term, Instruction("load", term.dtype, (), _access(term, self._places)))
        return self._positions[term]


def _move(term: Term, destination: Access, places: Placement) -> Kernel:
    body = _Body(places)
    return Kernel(term.shape, body.instructions, [(body.position(term), destination)])


def _kernels(group: Group, places: Placement, forwarded: Mapping[Term, Access]) -> list[Kernel]:
    anchor = group.anchor
    if isinstance(anchor, Shifted | Outcome):
        return []
    if isinstance(anchor, Flow | Put | Scatter):
        copies = [
            _move(source, _access(target, places), places)
            for source, target in updates_of(anchor)
            if not isinstance(source, Blank) and places.first(source) is not places.first(target)
        ]
        return [*copies, *_update(anchor, places)]
    if isinstance(anchor, Gather):
        return [_gather(anchor, places)]
    if isinstance(anchor, Assemble):
        return [
            _move(part, Access(places.buffer(anchor), anchor.dtype, strides, offset), places)
            for part, (strides, offset) in zip(anchor.args, anchor.places, strict=True)
            if owner(part) not in forwarded
        ]
    if any(owner(operand) in forwarded for operand, _ in group.operands()):
        return []
    body = _Body(places)
    product = sweep = None
    if isinstance(anchor, MatMul):
        a, b = anchor.args
        product = Product(_access(a, places), _access(b, places), a.shape[-1])
        body.add(anchor, Instruction("product", anchor.dtype))
    elif isinstance(anchor, Sliding):
        sweep = windows.sweep_of(anchor, [_access(arg, places) for arg in anchor.args])
        body.add(anchor, Instruction("product", anchor.dtype))
    for member in sorted(group.maps, key=lambda term: term.serial):
        args = tuple(map(body.position, member.args))
        body.add(member, Instruction(member.primitive, member.dtype, args))
    if isinstance(anchor, Reduce):
        return [_reduction(anchor, body, places.buffer(anchor))]
    stores = [
        (body.position(head), forwarded.get(head) or _access(head, places))
        for head in group.heads
        if places.is_stored(head)
    ]
    return [Kernel(group.heads[0].shape, body.instructions, stores, product=product, sweep=sweep)]


def _reduction(term: Reduce, body: _Body, buffer: Buffer) -> Kernel:
    (source,) = term.args
    kept_shape = term.shape[1:] if term.pieces > 1 else term.shape
    kept = iter(row_major(kept_shape))
    strides = tuple(0 if axis in term.axes else next(kept) for axis in range(len(source.shape)))
    stores = [(body.position(source), Access(buffer, term.dtype, strides, 0))]
    reduction = Reduction(term.combiner, term.axes, term.pieces, math.prod(kept_shape))
    return Kernel(source.shape, body.instructions, stores, reduction)


def _update(term: Flow | Put | Scatter, places: Placement) -> list[Kernel]:
    """What changes the arrays, once their buffers hold the old values."""
    if isinstance(term, Flow):
        return [_flow(term, places)]
    if isinstance(term, Scatter):
        return [_scatter(term, places)]
    if places.is_in_place(term):
        return []
    strides = [stride for axis, stride in enumerate(row_major(term.shape)) if axis != term.axis]
    return [_move(term.args[2], Access(places.row_of(term), term.dtype, tuple(strides), 0), places)]


def _flow(flow: Flow, places: Placement) -> Kernel:
    state = set(flow.state)
    given: dict[Term, Buffer] = {
        parameter: places.buffer(parameter if parameter in state else arg)
        for parameter, arg in zip(flow.parameters, flow.args, strict=False)
    }

    def kernels(block: Block) -> list[Kernel]:
        return _schedule(given, (), list(block.writes.items()), block.checks, in_block=True)[0]

    blocks = list(map(kernels, flow.blocks))
    shared = [*given.values()]
    control = Control(given[flow.selector], blocks, shared, flow.repeats, flow.hurried, flow.turns)
    return Kernel((), [], [], control=control)


def _strided(term: Term, places: Placement, *strides: Size) -> Access:
    return dataclasses.replace(_access(term, places), strides=strides)


def _gather(term: Gather, places: Placement) -> Kernel:
    table, indices = term.args
    (outer, count, inner), (outer_stride, stride, inner_stride) = table.shape, window(table)[1]
    shape = outer, indices.size, inner
    source = _strided(table, places, outer_stride, 0, inner_stride)
    indexed = Indexed(_strided(indices, places, 0, 1, 0), (source,), stride, count)
    stores = [(0, _strided(term, places, *row_major(shape)))]
    return Kernel(shape, [Instruction("load", term.dtype, (), source)], stores, indexed=indexed)


def _scatter(term: Scatter, places: Placement) -> Kernel:
    _, indices, rows = term.args
    old, new = (_strided(term, places, 0, 0, 1) for _ in range(2))
    body = [Instruction("load", term.dtype, (), _strided(rows, places, 0, *window(rows)[1]))]
    if term.combiner is not None:
        body.append(Instruction("load", term.dtype, (), old))
        body.append(Instruction(term.combiner, term.dtype, (1, 0)))
    indexed = Indexed(_strided(indices, places, 0, 1, 0), (old, new), rows.shape[1], term.shape[0])
    return Kernel((1, *rows.shape), body, [(len(body) - 1, new)], indexed=indexed)
