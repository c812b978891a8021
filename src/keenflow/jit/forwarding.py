"""Has a kernel store its result where a concat or a transposing copy would have moved it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from keenflow.core.shapes import Size
from keenflow.jit.extents import hint, keys, same
from keenflow.jit.fusion import Group, owner, takes_maps
from keenflow.jit.loops import Access
from keenflow.jit.placement import Placement
from keenflow.jit.terms import Assemble, Map, Term, row_major, window

# Shorter rows would leave the lanes of the kernel's vectors idle.
_SHORTEST_ROW = 16

# The term that is filled, what goes into it, and with which strides and offset.
Move = tuple[Term, Term, tuple[Size, ...], Size]


def forwarded(
    groups: Sequence[Group], places: Placement, roots: Collection[Term]
) -> dict[Term, Access]:
    """Where to store each term that is only moved afterwards. Those moves need no kernel."""
    readers = Counter(owner(operand) for group in groups for operand, _ in group.operands())
    found: dict[Term, Access] = {}
    movers = set()
    for group in groups:
        for target, part, strides, offset in _moves(group):
            source = owner(part)
            home = places.homes.get(source)
            if home is None or home in movers or not takes_maps(home):
                continue
            if readers[source] > 1 or source in roots or not _is_apart(places, source, target):
                continue
            if (along := _strides_over_source(part, strides)) is not None:
                found[source] = Access(places.buffer(target), source.dtype, along, offset)
                movers.add(group)
    return found


def _moves(group: Group) -> Iterator[Move]:
    """Those that are all the work of the group, and overwrite nothing of each other."""
    head = group.heads[0]
    if isinstance(head, Assemble) and same(sum(part.size for part in head.args), head.size):
        yield from (
            (head, part, *place) for part, place in zip(head.args, head.places, strict=True)
        )
    elif isinstance(head, Map) and head.primitive == "copy" and group.maps == {head}:
        yield head, head.args[0], row_major(head.shape), 0


def _is_apart(places: Placement, *terms: Term) -> bool:
    """Whether each has a new buffer, which can be written at any time before it is read."""
    return all(places.first(term) is term and not places.buffer(term).within for term in terms)


def _strides_over_source(part: Term, strides: Sequence[Size]) -> tuple[Size, ...] | None:
    """The same strides by the axes of the part's owner, if it shows all of that, rows intact."""
    source, own, offset = window(part)
    if not source.shape or not same(offset, 0) or not same(part.size, source.size):
        return None
    by_axis = {keys(axis): stride for *axis, stride in zip(part.shape, own, strides, strict=True)}
    axes = zip(source.shape, row_major(source.shape), strict=True)
    found = tuple(0 if same(axis[0], 1) else by_axis.get(keys(axis)) for axis in axes)
    if any(stride is None for stride in found):
        return None
    return found if same(found[-1], 1) and hint(source.shape[-1]) >= _SHORTEST_ROW else None
