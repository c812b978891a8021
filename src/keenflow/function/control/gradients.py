"""Control flow under a tape.

Each subgraph is replayed under a private tape, and pushes what that saves onto lists, which become
further outputs of the op. The gradient is another control-flow op that reads them. The lists have
gradients like any output, which makes every higher order work.
"""

from collections.abc import Collection, Sequence
from typing import Any

from keenflow.autodiff.backward import backpropagate
from keenflow.autodiff.recording import Recording, Tapes
from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DIFFERENTIABLE, DType
from keenflow.core.op import Forward, Saved
from keenflow.core.state import changed, local
from keenflow.core.tensor import Tensor, literal
from keenflow.function.calls import saved_tensors
from keenflow.function.control.regions import Region, Subgraph, close
from keenflow.function.control.structured import record_case, record_while
from keenflow.graph.inference import complete_value
from keenflow.graph.ir import Value
from keenflow.ops import arithmetic, creation, lists, resource

_LIST = Value(dtypes.variant, ())
_COUNT = Value(dtypes.int32, ())


class _Pass:
    """One subgraph, replayed in a new region. Its first `carried` inputs differ at each turn."""

    def __init__(self, subgraph: Subgraph, tracked: Collection[int], carried: int = 0) -> None:
        self.region = region = Region(f"{subgraph.graph.name}_forward")
        self.inputs = list(map(region.add, subgraph.parameters))
        self.carried = carried
        self.tape = Recording(watches_variables=False)
        for place in tracked:
            self.tape.watch(self.inputs[place])
        with region.entered(), changed(watcher=Tapes((self.tape,))):
            self.results = subgraph.replay(self.inputs)
        needed = saved_tensors(self.tape)
        # An input that gets no gradient gets zeros, which may need it for their shape.
        for x in self.inputs[:carried]:
            if x._node is not None and (
                x._dtype is dtypes.variant or not shapes.is_known(x._shape)
            ):
                needed[x._ir] = x
        fixed = {x._ir for x in self.inputs[carried:]}
        self.known = [x for value, x in needed.items() if complete_value(value) is not None]
        self.saved = [
            x for value, x in needed.items() if value not in fixed and complete_value(value) is None
        ]

    def empty_lists(self) -> list[Tensor]:
        return [lists.EmptyTensorList(-1, -1, element_dtype=x._dtype) for x in self.saved]

    def pushed(self, stacks: Sequence[Tensor]) -> list[Tensor]:
        return list(map(lists.TensorListPushBack, stacks, self.saved))

    def backward(
        self,
        region: Region,
        turn: Any,
        fixed: Sequence[Tensor],
        stacks: Sequence[Tensor],
        upstream: Sequence[Tensor | None],
        wanted: Sequence[int],
    ) -> dict[int, Tensor]:
        """The gradients of the inputs in `wanted` that have one, computed in `region`.

        `upstream` is for the results, then for the lists.
        """
        stand_ins = region.stand_ins
        stand_ins.update(zip([x._ir for x in self.inputs[self.carried :]], fixed, strict=True))
        for x in self.known:
            stand_ins[x._ir] = literal(x._ir.value, x._dtype)  # type: ignore[arg-type]
        for x, stack in zip(self.saved, stacks, strict=True):
            shape = lists.shape_tensor(x._shape)
            stand_ins[x._ir] = lists.TensorListGetItem(stack, turn, shape, element_dtype=x._dtype)
        seeds = []
        for place, (y, seed) in enumerate(zip([*self.results, *self.saved], upstream, strict=True)):
            if seed is not None and (node := self.tape.node_of(y)) is not None:
                is_list = place >= len(self.results)
                seeds.append((node, lists.item_like(seed, turn, y) if is_list else seed))
        sources = {place: self.tape.node_of(self.inputs[place]) for place in wanted}
        found = backpropagate(self.tape, seeds, set(filter(None, sources.values())), consume=False)
        return {place: to_tensor(found[node]) for place, node in sources.items() if node in found}


class _Taped:
    """The op that tapes record."""

    name: str
    single_output = False
    tangent = None

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        return Saved((True,) * len(tracked), True)

    def _record(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        watcher: Any = local.state.watcher
        watcher.record(self, inputs, {}, outputs)


class TapedCase(_Taped):
    name = "Case"

    def __init__(self, branches: Sequence[Subgraph], tracked: Collection[int]) -> None:
        self._passes = [_Pass(branch, tracked) for branch in branches]
        self._count = len(branches[0].graph.outputs)

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        for taken in self._passes:
            with taken.region.entered():
                outputs = list(taken.results)
                for each in self._passes:
                    stacks = each.empty_lists()
                    outputs += each.pushed(stacks) if each is taken else stacks
            taken.region.returns(outputs)
        branches, captures = close(*[each.region for each in self._passes])
        with changed(watcher=None):
            outputs = record_case(inputs[0], [*inputs[1:], *captures], branches)
        self._record(inputs, outputs)
        return outputs[: self._count]

    def gradient(
        self, forward: Forward, upstream: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        (selector, *inputs), count = forward.inputs, self._count
        stacks = forward.output[count:]
        wanted = [place for place, needed in enumerate(needs[1:]) if needed]
        likes = [x._ir for x in self._passes[0].inputs]
        operands = _Operands([*inputs, *stacks, *upstream], likes)
        traced, start = [], 0
        for each in self._passes:
            region = Region(f"{each.region.graph.name}_gradient")
            own, stacked, seeds = _split(operands.add_to(region), len(inputs), len(stacks))
            span = slice(start, start := start + len(each.saved))
            with region.entered():
                given = [*seeds[:count], *seeds[count:][span]]
                traced.append(
                    (region, own, each.backward(region, 0, own, stacked[span], given, wanted))
                )
        reached = {place: g._dtype for _, _, found in traced for place, g in found.items()}
        if not reached:
            return [None] * len(needs)
        for region, own, found in traced:
            with region.entered():
                region.returns(
                    [found[p] if p in found else _zeros(own[p], reached[p]) for p in reached]
                )
        branches, captures = close(*[region for region, _, _ in traced])
        results = record_case(selector, [*operands.tensors, *captures], branches)
        gradients = dict(zip(reached, results, strict=True))
        return [None, *map(gradients.get, range(len(inputs)))]


class TapedWhile(_Taped):
    """Its outputs are the carried values, the lists, and the number of turns."""

    name = "While"

    def __init__(self, cond: Subgraph, body: Subgraph, tracked: Collection[int]) -> None:
        self._cond = cond
        self._count = count = len(body.graph.outputs)
        # A carried value that no tape tracks may yet come to depend on one that it does.
        carried = [p for p, x in enumerate(body.parameters[:count]) if x.dtype in DIFFERENTIABLE]
        self._pass = _Pass(body, {*carried, *tracked}, count)

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        turn, count = self._pass, self._count
        body, test = turn.region, Region(f"{self._cond.graph.name}_forward")
        with test.entered():
            test.returns(self._cond.replay(list(map(test.add, self._cond.parameters))))
        added = [*[_LIST] * len(turn.saved), _COUNT]
        *stacks, turns = map(body.add, added)
        with body.entered():
            body.returns([*turn.results, *turn.pushed(stacks), turns + 1])
        for like in added:
            test.add(like)
        for region in (test, body):
            carried, fixed, extra = _split(region.parameters, count, len(inputs) - count)
            region.parameters = [*carried, *extra, *fixed]
        subgraphs, captures = close(test, body)
        with changed(watcher=None):
            initial = [*inputs[:count], *turn.empty_lists(), to_tensor(0)]
            outputs = record_while([*initial, *inputs[count:], *captures], *subgraphs)
        self._record(inputs, outputs)
        return outputs[:count]

    def gradient(
        self, forward: Forward, upstream: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        count, outputs = self._count, forward.output
        fixed, stacks = forward.inputs[count:], outputs[count:-1]
        likes = [x._ir for x in self._pass.inputs]
        operands = _Operands([*fixed, *stacks, *upstream[count:-1]], likes[count:])
        wanted = [place for place, needed in enumerate(needs) if needed or place < count]
        # The carried values whose gradient is not always zero. Each trace may show more of them.
        live = [place for place in range(count) if upstream[place] is not None]
        while True:
            body, results, found = self._trace_turn(operands, live, wanted)
            more = [place for place in found if place < count and place not in live]
            if not more:
                break
            live += more
        summed = [place for place in found if place >= count]
        sums = [Value(found[place]._dtype, _shape_of(likes[place])) for place in summed]
        totals = list(map(body.add, sums))
        with body.entered():
            body.returns([*results, *map(_sum, totals, map(found.get, summed))])
        carried, others, extra = _split(body.parameters, 1 + len(live), len(operands.tensors))
        body.parameters = [*carried, *extra, *others]
        test = Region(f"{body.graph.name}_test")
        left, *_ = map(test.add, body.parameters)
        with test.entered():
            test.returns([left > 0])
        subgraphs, captures = close(test, body)
        initial = [outputs[-1]]
        for place in live:
            seed = upstream[place]
            initial.append(creation.zeros_like(outputs[place]) if seed is None else seed)
        initial += [_zeros(forward.inputs[place], found[place]._dtype) for place in summed]
        _, *results = record_while([*initial, *operands.tensors, *captures], *subgraphs)
        gradients = dict(zip([*live, *summed], results, strict=True))
        for place in live:
            gradients[place].set_shape(forward.inputs[place].shape)
        return list(map(gradients.get, range(len(needs))))

    def _trace_turn(
        self, operands: "_Operands", live: Sequence[int], wanted: Sequence[int]
    ) -> tuple[Region, list[Tensor], dict[int, Tensor]]:
        """One turn of the backward loop: its region, its carried results, and all it has found."""
        turn, count = self._pass, self._count
        region = Region(f"{turn.region.graph.name}_gradient")
        left = region.add(_COUNT)
        carried = {p: region.add(Value(turn.inputs[p]._dtype, turn.inputs[p]._shape)) for p in live}
        fixed, stacks, seeds = _split(
            operands.add_to(region), len(turn.inputs) - count, len(turn.saved)
        )
        with region.entered():
            index = left - 1
            upstream = [*map(carried.get, range(count)), *seeds]
            found = turn.backward(region, index, fixed, stacks, upstream, wanted)
            results = [
                found[p] if p in found else creation.zeros_like(turn.inputs[p]) for p in live
            ]
        return region, [index, *results], found


class _Operands:
    """Tensors, some of them None, to hand to a region. The first are described by `likes`."""

    def __init__(self, given: Sequence[Tensor | None], likes: Sequence[Value]) -> None:
        self.tensors = [x for x in given if x is not None]
        rest = [x if x is None else Value(x._dtype, x._shape) for x in given[len(likes) :]]
        self._likes = [*likes, *rest]

    def add_to(self, region: Region) -> list[Any]:
        return [like and region.add(like) for like in self._likes]


def _split(items: Sequence[Any], first: int, second: int) -> tuple[Any, Any, Any]:
    return items[:first], items[first : first + second], items[first + second :]


def _shape_of(value: Value) -> Any:
    return value.held if value.dtype is dtypes.resource else value.shape


def _zeros(x: Tensor, dtype: DType) -> Tensor:
    """The zero gradient of a tensor, or of the variable behind a handle."""
    if x._dtype is dtypes.resource:
        x = resource.ReadVariableOp(x, dtype=dtype)
    return creation.zeros_like(x)


def _sum(total: Tensor, part: Any) -> Tensor:
    summed: Tensor = arithmetic.AddN(total, part)
    return summed
