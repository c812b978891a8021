"""Turns fused groups into kernels in order, and updates variables in place where that is safe."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from keenflow.jit import memory, windows
from keenflow.jit.extents import same
from keenflow.jit.fusion import Group, fuse, owner
from keenflow.jit.loops import Access, Buffer, Instruction, Kernel, Plan, Product, Reduction
from keenflow.jit.terms import (
    Assemble,
    Input,
    Map,
    MatMul,
    Ramp,
    Reduce,
    Sliding,
    Splat,
    Term,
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
    computed = [_owning(term) for term in results]
    if len(set(computed)) < len(computed):
        computed = [_copy(term) for term in results]
    verdicts = dict.fromkeys(map(_owning, checks))
    updates = {variable: _copy(value) for variable, value in writes.items()}
    groups = fuse([*verdicts, *computed, *updates.values()])
    homes = {head: group for group in groups for head in group.heads}

    buffers: dict[Term, Buffer] = {
        term: Buffer(term.dtype, term.shape) for term in (*arguments, *computed)
    }
    result = Plan([buffers[term] for term in arguments], [buffers[term] for term in computed])
    readers: dict[Term, list[tuple[Group, bool]]] = defaultdict(list)
    for group in groups:
        for operand, aligned in group.operands():
            readers[owner(operand)].append((group, aligned))
    gates = [homes[verdict] for verdict in verdicts]
    deferred = []
    for variable, update in updates.items():
        if _order_last(homes[update], readers[variable], gates):
            buffers[update] = buffers[variable]
        else:
            deferred.append((variable, update))
    stored = [term for term in readers if term in homes]
    for term in (*stored, *verdicts, *updates.values()):
        buffers.setdefault(term, Buffer(term.dtype, term.shape))

    for group in _in_order(groups):
        result.kernels += _kernels(group, buffers)
        checked = [head for head in group.heads if head in verdicts]
        result.kernels += [Kernel((0,), [], [], verdict=buffers[head]) for head in checked]
    for variable, update in deferred:
        result.kernels.append(_move(update, _access(variable, buffers), buffers))
    result.kernels = [
        kernel
        for kernel in result.kernels
        if kernel.verdict or not any(same(size, 0) for size in kernel.shape)
    ]
    memory.place_temporaries(result)
    return result


def _copy(term: Term) -> Map:
    """A copy that is distinct from every other term, so that it can have a buffer to itself."""
    copy = Map(term.builder, term.dtype, term.shape, term)
    copy.primitive = "copy"
    return copy


def _owning(term: Term) -> Term:
    return term if isinstance(term, Map | Reduce | MatMul | Sliding | Assemble) else _copy(term)


def _order_last(writer: Group, readers: list[tuple[Group, bool]], gates: list[Group]) -> bool:
    """Puts `writer` after all other readers of a variable and after all checks, if it can be."""
    if writer in gates or any(group is writer and not aligned for group, aligned in readers):
        return False
    earlier = {group for group, _ in readers if group is not writer}.union(gates)
    seen, pending = {writer}, [writer]
    while pending and earlier:
        for later in pending.pop().before - seen:
            if later in earlier:
                return False
            seen.add(later)
            pending.append(later)
    for group in earlier:
        writer.follow(group)
    return True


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


def _access(term: Term, buffers: Mapping[Term, Buffer]) -> Access:
    base, strides, offset = window(term)
    return Access(None if isinstance(base, Ramp) else buffers[base], term.dtype, strides, offset)


class _Body:
    """Numbers the instructions of one loop body. A term that is not computed in it is loaded."""

    def __init__(self, buffers: Mapping[Term, Buffer]) -> None:
        self.instructions: list[Instruction] = []
        self._buffers = buffers
        self._positions: dict[Term, int] = {}

    def add(self, term: Term, instruction: Instruction) -> None:
        self._positions[term] = len(self.instructions)
        self.instructions.append(instruction)

    def position(self, term: Term) -> int:
        if term not in self._positions:
            if isinstance(term, Splat):
                self.add(term, Instruction("splat", term.dtype, (), term.value))
            else:
                self.add(term, Instruction("load", term.dtype, (), _access(term, self._buffers)))
        return self._positions[term]


def _move(term: Term, destination: Access, buffers: Mapping[Term, Buffer]) -> Kernel:
    body = _Body(buffers)
    return Kernel(term.shape, body.instructions, [(body.position(term), destination)])


def _kernels(group: Group, buffers: Mapping[Term, Buffer]) -> list[Kernel]:
    anchor = group.anchor
    if isinstance(anchor, Assemble):
        return [
            _move(part, Access(buffers[anchor], anchor.dtype, strides, offset), buffers)
            for part, (strides, offset) in zip(anchor.args, anchor.places, strict=True)
        ]
    body = _Body(buffers)
    product = sweep = None
    if isinstance(anchor, MatMul):
        a, b = anchor.args
        product = Product(_access(a, buffers), _access(b, buffers), a.shape[-1])
        body.add(anchor, Instruction("product", anchor.dtype))
    elif isinstance(anchor, Sliding):
        sweep = windows.sweep_of(anchor, [_access(arg, buffers) for arg in anchor.args])
        body.add(anchor, Instruction("product", anchor.dtype))
    for member in sorted(group.maps, key=lambda term: term.serial):
        args = tuple(map(body.position, member.args))
        body.add(member, Instruction(member.primitive, member.dtype, args))
    if isinstance(anchor, Reduce):
        return [_reduction(anchor, body, buffers[anchor])]
    stores = [(body.position(h), _access(h, buffers)) for h in group.heads if h in buffers]
    return [Kernel(group.heads[0].shape, body.instructions, stores, product=product, sweep=sweep)]


def _reduction(term: Reduce, body: _Body, buffer: Buffer) -> Kernel:
    (source,) = term.args
    kept_shape = term.shape[1:] if term.pieces > 1 else term.shape
    kept = iter(row_major(kept_shape))
    strides = tuple(0 if axis in term.axes else next(kept) for axis in range(len(source.shape)))
    stores = [(body.position(source), Access(buffer, term.dtype, strides, 0))]
    reduction = Reduction(term.combiner, term.axes, term.pieces, math.prod(kept_shape))
    return Kernel(source.shape, body.instructions, stores, reduction)
