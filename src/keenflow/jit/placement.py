"""Gives each stored term a buffer, and lets an update take over that of the array it updates.

Whoever overwrites an array is put after all its other readers. If no such order exists, it works on
a copy.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from keenflow.jit.fusion import Group, owner
from keenflow.jit.loops import Buffer, Shift
from keenflow.jit.terms import (
    Assemble,
    Flow,
    Map,
    MatMul,
    Outcome,
    Put,
    Scatter,
    Shifted,
    Term,
    has_own_buffer,
    row_major,
)

Readers = list[tuple[Group, bool]]


def updated(term: Term) -> Term | None:
    """The array of which this term is a changed version."""
    if isinstance(term, Outcome):
        flow = term.args[0]
        assert isinstance(flow, Flow)
        return flow.args[flow.parameters.index(term.parameter)]
    return term.args[0] if isinstance(term, Put | Scatter) else None


def lineage(value: Term, variable: Term, through_flows: bool) -> list[Term]:
    """The updates that lead from a variable to its new value, or none if it is made otherwise."""
    steps = []
    while (source := updated(value)) is not None:
        if isinstance(value, Outcome) and not through_flows:
            break
        steps.append(value.parameter if isinstance(value, Outcome) else value)
        value = source
    return steps if value is variable else []


def updates_of(anchor: Term | None) -> list[tuple[Term, Term]]:
    """Pairs of an array and what starts as a copy of it. A flow's state goes by its parameter."""
    if isinstance(anchor, Flow):
        return list(zip(anchor.args, anchor.state, strict=False))
    return [(anchor.args[0], anchor)] if isinstance(anchor, Put | Scatter) else []


class Placement:
    """`given` has the buffers of the arguments. The `roots` are never overwritten."""

    def __init__(
        self, groups: Sequence[Group], given: Mapping[Term, Buffer], roots: Collection[Term]
    ) -> None:
        self._groups = groups
        self._given = given
        self._roots = roots
        self.homes = {head: group for group in groups for head in group.heads}
        # No group has a lower rank than one that it follows.
        self._ranks = {group: rank for rank, group in enumerate(groups)}
        self._gates: list[Group] = []
        self._buffers = dict(given)
        # For a term that lies where another one does, the first of those.
        self._firsts: dict[Term, Term] = {}
        self._overwritten: set[Term] = set()
        self._inside: dict[Term, Put] = {}
        self._readers: dict[Term, Readers] = defaultdict(list)
        for group in groups:
            for operand, aligned in group.operands():
                self._readers[owner(operand)].append((group, aligned))
        for group in reversed(groups):
            if isinstance(group.anchor, Shifted):
                for arg in group.anchor.args:
                    self._also_read(arg, self._readers[group.anchor])

    def _also_read(self, term: Term, readers: Readers) -> None:
        self._readers[term] += [(group, False) for group, _ in readers]

    def first(self, term: Term) -> Term:
        """The earliest of the terms that lie in the buffer of this one."""
        term = term.parameter if isinstance(term, Outcome) else term
        return self._firsts.get(term, term)

    def is_stored(self, term: Term) -> bool:
        return term in self._roots or bool(self._readers.get(term))

    def update_in_place(self, destined: Mapping[Term, Term], gates: Collection[Group]) -> None:
        """`destined` says which updates may overwrite which argument, once past the `gates`."""
        for group in self._groups:
            for source, target in updates_of(group.anchor):
                if not has_own_buffer(source):
                    continue
                first = self.first(source)
                others = [each for each in self._readers[source] if each[0] is not group]
                if source in self._roots or source in self._overwritten:
                    continue
                if len(others) + 1 < len(self._readers[source]):
                    continue
                if first in self._given and destined.get(target) is not first:
                    continue
                if self._order_last(
                    group, others, self._last(gates) if first in self._given else ()
                ):
                    self._overwritten.add(source)
                    self._firsts[target] = first

    def compute_rows_in_place(self) -> None:
        """Has a row that a loop adds to its state be computed there, and not copied."""
        for group in self._groups:
            put = group.anchor
            if not isinstance(put, Put) or put.axis or self.first(put) not in self._given:
                continue
            array, index, row = put.args
            if not isinstance(row, Map | MatMul | Assemble) or row in self._inside:
                continue
            if row in self._roots or not self._overwritten.isdisjoint((put, index, row)):
                continue
            earlier = [each for each, _ in self._readers[array] if each is not group]
            earlier += [self.homes[term] for term in (array, index) if term in self.homes]
            if self._order_last(self.homes[row], [], earlier):
                self._inside[row] = put
                self._also_read(index, [(self.homes[row], False), *self._readers[row]])

    def is_in_place(self, put: Put) -> bool:
        return self._inside.get(put.args[2]) is put

    def store_in(self, variable: Term, value: Term, gates: Collection[Group]) -> bool:
        """Has a map store straight into an argument, if it can be put last among its readers."""
        if not self._order_last(self.homes[value], self._readers[variable], self._last(gates)):
            return False
        self._firsts[value] = variable
        return True

    def row_of(self, put: Put) -> Buffer:
        array, index, row = put.args
        stride, count = row_major(array.shape)[put.axis], array.shape[put.axis]
        shift = Shift(self.buffer(put), self.buffer(index), stride, count)
        return Buffer(row.dtype, row.shape, within=shift)

    def buffer(self, term: Term) -> Buffer:
        term = self.first(term)
        if term not in self._buffers:
            buffer = Buffer(term.dtype, term.shape)
            if isinstance(term, Shifted):
                base, index = map(self.buffer, term.args)
                buffer.within = Shift(base, index, term.stride, term.count)
            self._buffers[term] = (
                self.row_of(self._inside[term]) if term in self._inside else buffer
            )
        return self._buffers[term]

    def _last(self, gates: Collection[Group]) -> list[Group]:
        """One gate that comes after the others, so that each writer need follow only that."""
        if gates and not self._gates:
            # Among equal ranks, the first to be tried may lead to another gate.
            by_rank = sorted(dict.fromkeys(gates), key=self._ranks.__getitem__, reverse=True)
            for gate in by_rank:
                if self._order_last(gate, [], [other for other in by_rank if other is not gate]):
                    self._gates = [gate]
                    break
        return self._gates

    def _order_last(self, writer: Group, readers: Readers, gates: Iterable[Group]) -> bool:
        """Puts `writer` after all other readers of an array and after the gates, if it can be."""
        earlier, ranks = set(gates), self._ranks
        if writer in earlier or any(group is writer and not aligned for group, aligned in readers):
            return False
        earlier.update(group for group, _ in readers if group is not writer)
        # No way from the writer to one of those leads through a higher rank than theirs.
        top = max(map(ranks.__getitem__, earlier), default=-1)
        pending = [writer] if ranks[writer] <= top else []
        seen = set(pending)
        while pending:
            for later in pending.pop().before:
                if later in earlier:
                    return False
                if ranks[later] <= top and later not in seen:
                    seen.add(later)
                    pending.append(later)
        ranks.update(dict.fromkeys(seen, top))
        for group in earlier:
            writer.follow(group)
        return True
