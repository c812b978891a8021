"""Joins the passes of a softmax or a normalisation, so that they visit a few rows at a time.

A reduction along rows starts a band, which takes in the kernels before and after it that keep to
the same rows. What only the band uses shrinks to one block of rows, and stays in the cache.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from keenflow.core.shapes import Size
from keenflow.jit.extents import hint, keys, same
from keenflow.jit.loops import Access, Axis, Band, Buffer, Kernel, merge_axes, split_axes
from keenflow.jit.memory import buffers_of
from keenflow.jit.terms import row_major

# Smaller arrays stay in the cache anyway.
_LEAST_ELEMENTS = 1 << 15
_BLOCK_ELEMENTS = 1 << 11
# A smaller block does not repay the calls of its kernels.
_LEAST_BLOCK_ELEMENTS = 1 << 8
_LONGEST_ROW = 1 << 16
# Fewer would not keep the threads busy.
_LEAST_ROWS = 16
_MOST_KERNELS = 32


class _Member(NamedTuple):
    """A kernel whose first `rank` axes are the rows, and its accesses' strides over those."""

    kernel: Kernel
    rank: int
    steps: dict[Access, tuple[Size, ...]]

    @property
    def row(self) -> tuple[Size, ...]:
        return self.kernel.shape[self.rank :]


def join_rows(kernels: Sequence[Kernel], external: Collection[Buffer]) -> list[Kernel]:
    """`external` has the buffers that outlive the kernels."""
    users = Counter(buffer for kernel in kernels for buffer in buffers_of(kernel))
    joined: list[Kernel] = []
    place = 0
    while place < len(kernels):
        rows = _rows_of(kernels[place])
        members = _longest_run(kernels[place : place + _MOST_KERNELS], rows, []) if rows else []
        count = len(members)
        if members:
            members = _longest_run(joined[:-_MOST_KERNELS:-1], rows, members[::-1])[::-1]
        if len(members) > 1 and (band := _band(members, rows, users, external)):
            joined[len(joined) - (len(members) - count) :] = [band]
            place += count
        else:
            joined.append(kernels[place])
            place += 1
    return joined


def _rows_of(kernel: Kernel) -> tuple[Size, ...]:
    """The axes before those that the kernel reduces, if it is worth a band."""
    if kernel.reduction is None or hint(math.prod(kernel.shape)) < _LEAST_ELEMENTS:
        return ()
    rank = min(kernel.reduction.axes)
    rows, row = kernel.shape[:rank], kernel.shape[rank:]
    if hint(math.prod(rows)) < _LEAST_ROWS or hint(math.prod(row)) > _LONGEST_ROW:
        return ()
    return tuple(size for size in rows if not same(size, 1))


def _longest_run(
    kernels: Sequence[Kernel], rows: Sequence[Size], members: list[_Member]
) -> list[_Member]:
    for kernel in kernels:
        member = _member(kernel, rows)
        if member is None or not _keep_to_their_rows([*members, member], rows):
            break
        members = [*members, member]
    return members


def _member(kernel: Kernel, rows: Sequence[Size]) -> _Member | None:
    if not kernel.stores or kernel.product or kernel.sweep or kernel.indexed:
        return None
    accesses = kernel.accesses
    if any(access.buffer is None or access.buffer.within for access in accesses):
        return None
    ranks = range(min(kernel.reduction.axes) if kernel.reduction else len(kernel.shape), 0, -1)
    rank = next((n for n in ranks if same(math.prod(kernel.shape[:n]), math.prod(rows))), None)
    if rank is None:
        return None
    strides = zip(*(access.strides for access in accesses), strict=True)
    axes = split_axes(list(map(Axis, kernel.shape[:rank], strides)), rows)
    if axes is None:
        return None
    steps = zip(*(axis.strides for axis in axes), strict=True)
    return _Member(kernel, rank, dict(zip(accesses, steps, strict=True)))


def _written(members: Sequence[_Member]) -> set[Buffer | None]:
    return {store.buffer for member in members for _, store in member.kernel.stores}


def _keep_to_their_rows(members: Sequence[_Member], rows: Sequence[Size]) -> bool:
    """Whether all that is written has one run of elements for each row, which no other touches."""
    written = _written(members)

    def keeps(member: _Member, access: Access) -> bool:
        assert access.buffer is not None
        pairs = zip(member.row, access.strides[member.rank :], strict=True)
        moving = [pair for pair in pairs if not (same(pair[0], 1) or same(pair[1], 0))]
        shape = [*rows, *(size for size, _ in moving)]
        strides = [*member.steps[access], *(stride for _, stride in moving)]
        whole = same(math.prod(shape), math.prod(access.buffer.shape)) and same(access.offset, 0)
        return whole and keys(strides) == keys(row_major(shape))

    return all(keeps(x, access) for x in members for access in x.steps if access.buffer in written)


def _band(
    members: Sequence[_Member],
    rows: Sequence[Size],
    users: Counter[Buffer],
    external: Collection[Buffer],
) -> Kernel | None:
    accesses = [access for member in members for access in member.steps]
    steps = zip(*(step for member in members for step in member.steps.values()), strict=True)
    *outer, last = merge_axes(list(map(Axis, rows, steps)))
    longest = max((math.prod(member.row) for member in members), key=hint)
    row = max(1, hint(longest))
    most = max(1, min(_BLOCK_ELEMENTS // row, hint(math.prod(rows)) // _LEAST_ROWS))
    block = next(count for count in range(most, 0, -1) if same(last.size % count, 0))
    # The second comparison is a guard: many rows that are far shorter get code of their own.
    if block * row < _LEAST_BLOCK_ELEMENTS or 8 * block * longest < _LEAST_BLOCK_ELEMENTS:
        return None
    outer.append(Axis(last.size // block, tuple(stride * block for stride in last.strides)))

    inside = Counter(buffer for member in members for buffer in buffers_of(member.kernel))
    written = _written(members)
    shrunk: dict[Buffer | None, Buffer] = {}
    for access, stride in zip(accesses, last.strides, strict=True):
        buffer = access.buffer
        is_private = buffer and buffer not in external and inside[buffer] == users[buffer]
        if buffer in written and is_private and isinstance(stride, int):
            shrunk.setdefault(buffer, Buffer(access.dtype, (block, stride)))

    row_strides = dict(zip(accesses, last.strides, strict=True))
    moves: dict[Access, Access] = {}
    kernels = []
    for member in members:
        twins = {}
        for access in member.steps:
            strides = (row_strides[access], *access.strides[member.rank :])
            buffer = shrunk.get(access.buffer, access.buffer)
            twins[access] = twin = Access(buffer, access.dtype, strides, access.offset)
            if access.buffer not in shrunk:
                along = tuple(axis.strides[accesses.index(access)] for axis in outer)
                moves[twin] = Access(buffer, access.dtype, along, access.offset)
        kernels.append(_on_one_block(member, block, twins))
    return Kernel(tuple(axis.size for axis in outer), [], [], band=Band(kernels, moves))


def _on_one_block(member: _Member, block: int, twins: dict[Access, Access]) -> Kernel:
    kernel, reduction = member.kernel, member.kernel.reduction
    body = [x._replace(detail=twins[x.detail]) if x.primitive == "load" else x for x in kernel.body]
    stores = [(position, twins[access]) for position, access in kernel.stores]
    if reduction:
        reduction = reduction._replace(
            axes=tuple(axis - member.rank + 1 for axis in reduction.axes)
        )
    return Kernel((block, *member.row), body, stores, reduction)
