"""The `Builder` with effects: checks, variables, lists, and the blocks that they may be in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from keenflow.core.dtypes import DType
from keenflow.core.lowering import NotLowered
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array
from keenflow.jit import indexing
from keenflow.jit.builder import TermBuilder
from keenflow.jit.extents import hint
from keenflow.jit.flow import branching, lists, looping
from keenflow.jit.flow.lists import Listed
from keenflow.jit.flow.room import Room
from keenflow.jit.terms import Flow, Input, RoomCheck, Term

# Beyond this, a copy of a variable takes longer than the Python that compiling would save.
_MOST_COPIED_BYTES = 1 << 20
_MOST_COPIED_FOR_A_BLOCK = 16 << 20


class FlowBuilder(TermBuilder):
    """`checks` has the conditions and the flows of the open block, in order.

    `written` has the latest value of each variable that was written, by handle. `depth` counts
    the open blocks.
    """

    def __init__(self, store: Callable[[Array, DType], int], threads: int, room: Room) -> None:
        super().__init__(store, threads)
        self.room = room
        self.checks: list[Term] = []
        self.written: dict[Term, Term] = {}
        self.read_count = 0
        self.depth = 0

    def initial_value(self, handle: Term) -> Input:
        raise NotImplementedError

    def read(self, handle: Term) -> Term:
        self.read_count += 1
        return self.written.get(handle) or self.initial_value(handle)

    def read_in_part(self, handle: Term) -> Term:
        value = self.read(handle)
        # A native call reads a snapshot, which the next update would have to copy.
        limit = _MOST_COPIED_FOR_A_BLOCK if self.depth else _MOST_COPIED_BYTES
        if self.is_for_host and handle not in self.written and _bytes(value) > limit:
            raise NotLowered
        return value

    def write_back(self, handles: Sequence[Term], values: Sequence[Term]) -> None:
        """The variables after a flow. The outermost one works on copies, since it may yet fail."""
        pairs = zip(handles, values, strict=True)
        changed = {handle: x for handle, x in pairs if x is not self.written.get(handle)}
        is_costly = sum(map(_bytes, changed.values())) > _MOST_COPIED_BYTES
        if self.is_for_host and is_costly and not self.depth:
            raise NotLowered
        self.written.update(changed)

    def write(self, handle: Term, value: Term) -> None:
        old = self.initial_value(handle)
        if value.dtype is not old.dtype or value.shape != old.shape:
            raise NotLowered
        self.written[handle] = self.broadcast(value, old.shape)

    def check(self, condition: Term) -> None:
        verdict = self.reduce("min", condition, range(len(condition.shape)))
        if not indexing.known(verdict):
            self.checks.append(indexing.owned(self, verdict))

    def check_room(self, condition: Term, capacity: Size) -> None:
        """A check that more room would pass, if the capacity depends on it."""
        if self.room.is_in(capacity):
            verdict = self.make(RoomCheck, condition.dtype, (), condition, primitive="copy")
            self.checks.append(verdict)
        else:
            self.check(condition)

    @contextmanager
    def block(self) -> Iterator[None]:
        """Checks and writes in here leave no trace on those outside.

        Its products are not cut into pieces for the threads, so that a loop can still move them.
        """
        outer = self.checks, self.written, self.threads
        self.checks, self.written, self.threads = [], dict(self.written), 1
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            self.checks, self.written, self.threads = outer

    def latest_checks(self) -> Sequence[Term]:
        """What a new flow must wait for. It might never end if one of them would fail."""
        start = len(self.checks)
        while start and not isinstance(self.checks[start - 1], Flow):
            start -= 1
        return list(dict.fromkeys(self.checks[max(start - 1, 0) :]))

    def items(self, x: Term) -> Listed:
        if not isinstance(x, Listed):
            raise NotLowered
        return x

    new_list, list_of = lists.new_list, lists.list_of
    loop, choose = looping.loop, branching.choose


def _bytes(x: Term) -> int:
    return hint(x.size) * x.dtype.size
