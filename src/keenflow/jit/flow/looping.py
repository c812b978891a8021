"""A loop, as a `Flow` that repeats one block: the step, then the test for the next turn.

The block is lowered again until its state is settled. At first no variable and no part of a list
is taken to change, so that lengths stay known and unchanged arrays are not copied.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from keenflow.core.lowering import NotLowered
from keenflow.jit import indexing
from keenflow.jit.extents import same
from keenflow.jit.flow import blocks
from keenflow.jit.flow.counting import Counting
from keenflow.jit.flow.lists import Listed, joined, parts_of, with_parts
from keenflow.jit.flow.products import Products, summed
from keenflow.jit.terms import Blank, Block, Parameter, Put, Term, next_serial

if TYPE_CHECKING:
    from keenflow.jit.flow.builder import FlowBuilder

_MOST_PASSES = 10

Place = tuple[int, int]
Test = Callable[[Sequence[Term]], Term]
Step = Callable[[Sequence[Term]], Sequence[Term]]


def loop(m: "FlowBuilder", test: Test, step: Step, carried: Sequence[Term]) -> Sequence[Term]:
    goes = test(carried)
    if indexing.known(goes) == 0:
        return carried
    lowering = _Loop(m, test, step, carried, goes)
    for _ in range(_MOST_PASSES):
        lowering.lower_turn()
        if not lowering.widen_state():
            lowering.count()
            if not lowering.widen_lists() | lowering.merge_counters():
                return lowering.finish()
    raise NotLowered


class _Loop:
    """`before` has the carried values, then those of the variables behind `handles`.

    `changing` has a pair for each array of the state: the value's place, and the part's in it.
    """

    def __init__(
        self, m: "FlowBuilder", test: Test, step: Step, carried: Sequence[Term], goes: Term
    ) -> None:
        self.m, self.test, self.step, self.first_goes = m, test, step, goes
        self.carried = carried
        self.before = list(carried)
        self.handles: list[Term] = []
        # For a counter that equals an earlier one in every turn, that one.
        self.twins: dict[Place, Place] = {}
        self.changing = {(n, 0) for n, x in enumerate(carried) if not isinstance(x, Listed)}

    def _state(self, replaced: Mapping[Place, Term]) -> list[Term]:
        state = []
        for n, value in enumerate(self.before):
            parts = [replaced.get((n, k), part) for k, part in enumerate(parts_of(value))]
            state.append(with_parts(value, parts))
        return state

    def lower_turn(self) -> None:
        m, count = self.m, len(self.carried)
        self.start, read_count = next_serial(), m.read_count
        self.goes = blocks.parameter_like(self.first_goes)
        self.parameters: dict[Place, Parameter] = {}
        for n, k in sorted(self.changing):
            shared = self.parameters.get(self.twins.get((n, k), (n, k)))
            self.parameters[n, k] = shared or blocks.parameter_like(parts_of(self.before[n])[k])
        self.entering = self._state(self.parameters)
        with m.block():
            m.written.update(zip(self.handles, self.entering[count:], strict=True))
            on_entry = dict(m.written)
            after = self.step(self.entering[:count])
            self.next_goes = self.test(after)
            self.after = [*after, *map(m.written.__getitem__, self.handles)]
            self.checks = m.checks
            self.more_handles = [
                handle
                for handle, value in m.written.items()
                if value is not on_entry.get(handle) and handle not in self.handles
            ]
        self.reads = m.read_count > read_count

    def widen_state(self) -> bool:
        """Takes in what the last pass has shown to change. False if there was nothing."""
        m, size = self.m, len(self.changing)
        reformed = False
        for n, (old, new) in enumerate(zip(self.entering, self.after, strict=True)):
            if isinstance(old, Listed):
                form = joined(m, old.form, m.items(new).form)
                new = self.after[n] = m.items(new).conformed(form)
                form = form._replace(capacity=old.form.capacity)
                if form.key() != old.form.key():
                    reformed = True
                    self.before[n] = m.items(self.before[n]).conformed(form)
                for k, part in enumerate(new.parts):
                    if k >= len(old.parts) or part is not old.parts[k]:
                        self.changing.add((n, k))
            elif new.shape != old.shape:
                raise NotLowered
        for handle in self.more_handles:
            self.changing.add((len(self.before), 0))
            self.handles.append(handle)
            self.before.append(m.read(handle))
        return reformed or len(self.changing) > size

    def count(self) -> None:
        self.initial: dict[Parameter, Term] = {self.goes: self.first_goes}
        self.following: dict[Parameter, Term] = {self.goes: self.next_goes}
        for (n, k), parameter in self.parameters.items():
            self.initial[parameter] = parts_of(self.before[n])[k]
            self.following[parameter] = parts_of(self.after[n])[k]
        self.counting = Counting(self.initial, self.following, self.goes)

    def merge_counters(self) -> bool:
        """False if no two count alike. The length of each list that is pushed onto is one."""
        firsts: dict[Hashable, Place] = {}
        count = len(self.twins)
        for place, parameter in self.parameters.items():
            if (first := firsts.setdefault(self.counting.identity(parameter), place)) != place:
                self.twins[place] = first
        return len(self.twins) > count

    def widen_lists(self) -> bool:
        """Gives each list that grows in a turn the room for all turns. False if none does."""
        m, grown = self.m, False
        for n, (old, new) in enumerate(zip(self.before, self.after, strict=True)):
            if not isinstance(old, Listed):
                continue
            capacity = old.form.capacity
            growth = m.items(new).form.capacity - capacity
            if same(growth, 0):
                continue
            length = self.parameters.get((n, 0))
            if length is None:
                capacity += growth
            elif self.counting.turns is not None and not m.room.is_in(growth):
                capacity += growth * self.counting.turns
            elif (final := self.counting.final(length)) is not None:
                capacity = m.room.larger(capacity, final)
            else:
                capacity += m.room.size()
            self.before[n] = old.conformed(old.form._replace(capacity=capacity, pinned=True))
            grown = True
        return grown

    def finish(self) -> Sequence[Term]:
        m, count = self.m, len(self.carried)
        results = self._state(self._enclose())
        m.write_back(self.handles, results[count:])
        return [
            Listed(x.form._replace(pinned=m.items(first).form.pinned), x.parts)
            if isinstance(x, Listed)
            else x
            for x, first in zip(results, self.carried, strict=False)
        ]

    def _enclose(self) -> dict[Place, Term]:
        """Adds the flow to the checks, and gives the last value of each array of the state."""
        m, counting, initial = self.m, self.counting, dict(self.initial)
        checks = [check for check in self.checks if not counting.always_holds(check)]
        products = Products(m, self.start, initial, Block(dict(self.following), checks), counting)
        sums = products.sink()
        block = products.hoist()
        inner = blocks.varying(self.start, block)
        flow = blocks.enclosed(initial, self.goes, [block], inner, m.latest_checks())
        flow.repeats, flow.turns = True, counting.turns
        # Another thread may be watching what the loop writes, or be about to end it by a flag.
        flow.hurried = bool(self.handles) or (self.reads and counting.turns is None)
        m.checks.append(flow)
        outcomes: dict[Term, Term] = {each: blocks.outcome(flow, each) for each in initial}

        def end(parameter: Parameter) -> Term:
            first, value = initial[parameter], self.following[parameter]
            if parameter in sums:
                return first + summed(m, *[outcomes.get(x, x) for x in sums[parameter]])
            if (final := counting.final(parameter)) is not None:
                return m.splat(final, parameter.dtype)
            is_stack = isinstance(first, Blank) and isinstance(value, Put)
            if is_stack and value.args[0] is parameter and value.args[2] not in products.varying:
                # Every turn saves the same array, such as a weight for the gradient.
                return m.broadcast(value.args[2], parameter.shape)
            return outcomes[parameter]

        return {place: end(parameter) for place, parameter in self.parameters.items()}
