"""A graph staged for a card, for one set of shapes, and how its stages run on a call's buffers."""

import time
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from keenflow.core import debug, dtypes, precision, spans
from keenflow.devices.gpu import calls, variables
from keenflow.devices.gpu.buffers import Uploads, to_host
from keenflow.devices.gpu.card import Card, CardArray
from keenflow.graph.ir import Graph, Node
from keenflow.jit import slots as slotting
from keenflow.jit.cuda import lowering, script
from keenflow.jit.extents import Scope
from keenflow.jit.patterns import Source
from keenflow.jit.staging import Stage
from keenflow.ops import random_counters

# Runs a node that is in no plan, or whose plan has declined, on its inputs' buffers.
NodeRunner = Callable[[Node, list[Any]], Sequence[Any]]

_by_rank = attrgetter("rank")


class CardProgram:
    """Raises an op's error if its shape rule rejects the sources. Only `load` needs the card."""

    def __init__(self, graph: Graph, sources: Sequence[Source]) -> None:
        self.graph = graph
        self._scope = Scope()
        self._staged = lowering.stage(graph, sources, self._scope)
        stages, is_deterministic = self._staged.stages, precision.settings.deterministic
        self._scripts = [x.plan and script.Script(x.plan, is_deterministic) for x in stages]
        self.launches = [x for each in self._scripts if each for x in script.launches(each.steps)]
        self.is_one_plan = len(stages) == 1 and stages[0].plan is not None
        # Whether a call must look at what the card has computed.
        self.waits = any(x and x.status for x in self._scripts) or any(x.trimmed for x in stages)

    def load(self, card: Card, uploads: Uploads, may_replay: bool) -> None:
        started, graph, staged = time.perf_counter_ns(), self.graph, self._staged
        self._card, self._uploads = card, uploads
        self._slots = slots = graph.slots()
        self._outputs = [slots[value] for value in graph.outputs]
        self._counters = slotting.counters(graph, staged.preset)
        given = {slots[value]: (x, value.dtype) for value, x in graph.constants.items()}
        presets: list[Any] = [None] * staged.slot_count
        for slot, (array, dtype) in (given | staged.preset).items():
            presets[slot] = uploads.buffer(np.asarray(array, dtype._numpy), dtype)
        self._presets = presets[len(graph.inputs) :]
        with card:
            card.prepare(self.launches)
            made = [x and calls.call_of(card, x, self._scope, may_replay) for x in self._scripts]
        replaced = list(map(_replaced_slots, staged.stages))
        frees = slotting.frees(graph, staged.stages, self._outputs)
        self._steps = list(zip(staged.stages, made, replaced, frees, strict=True))
        if may_replay:
            self._report(card, started)

    def _report(self, card: Card, started: int) -> None:
        graph, stages = self.graph, self._staged.stages
        left = [graph.nodes[n].op.name for x in stages if x.plan is None for n in x.nodes]
        debug.log(
            1,
            f"compiled {graph.name} for GPU {card.number}: "
            f"plans {sum(x.plan is not None for x in stages)}, kernels {len(self.launches)}, "
            f"single ops {len(left)}" + (f" ({', '.join(dict.fromkeys(left))})" if left else ""),
        )
        spans.report("compile", graph.name, started, kernels=len(self.launches))

    def __call__(
        self,
        buffers: Sequence[Any],
        run_node: NodeRunner | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> list[Any] | None:
        """Without `run_node`, None if the plan declines. `attrs` has the seeds of a single op."""
        slots, nodes = [*buffers, *self._presets], self.graph.nodes
        for slot, position in self._counters.items():
            slots[slot] = random_counters.handle_of(attrs or nodes[position].attrs)
        for stage, call, replaced, frees in self._steps:
            if call is None or not self._run_plan(stage, call, replaced, slots):
                if run_node is None:
                    return None
                for node in map(nodes.__getitem__, stage.nodes):
                    results = run_node(node, [slots[self._slots[x]] for x in node.inputs])
                    for value, result in zip(node.outputs, results, strict=True):
                        slots[self._slots[value]] = result
            for slot in frees:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    def _run_plan(self, stage: Stage, call: Any, replaced: set[int], slots: list[Any]) -> bool:
        """False if it has declined, and changed nothing."""
        if not stage.variables:
            with self._card:
                return self._call(stage, call, slots)
        held = [(slots[x.handle].item(), x.array, x.written) for x in stage.variables]
        locks: list[Any] = []
        try:
            for storage in sorted({storage for storage, _, _ in held}, key=_by_rank):
                storage.lock.acquire()
                locks.append(storage.lock)
            with self._card:
                return self._call_with_variables(stage, call, replaced, slots, held)
        finally:
            for lock in locks:
                lock.release()

    def _call_with_variables(
        self, stage: Stage, call: Any, replaced: set[int], slots: list[Any], held: list[Any]
    ) -> bool:
        card, counters = self._card, []
        for storage, slot, is_written in held:
            if not variables.is_variable(storage):
                # A random op's counter, which stays on the host.
                state = storage.own()
                slots[slot] = CardArray.of(card, state)
                counters += [(state, slots[slot])] if storage.is_kept else []
            elif is_written:
                slots[slot] = variables.for_writing(card, storage, slot in replaced)
            else:
                slots[slot] = variables.for_reading(card, storage)
            if slots[slot] is None:
                return False
        if not self._call(stage, call, slots):
            return False
        for storage, slot, is_written in held:
            if is_written and variables.is_variable(storage):
                variables.place(storage, slots[slot])
                storage.version += 1
        for state, array in counters:
            state[...] = array.to_numpy()
        return True

    def _call(self, stage: Stage, call: Any, slots: list[Any]) -> bool:
        arguments = [slots[slot] for slot in stage.arguments]
        for place, x in enumerate(arguments):
            if type(x) is not CardArray:
                arguments[place] = self._uploads.on_card(x)
        results = call(*arguments)
        if results is None:
            return False
        for slot, result in zip(stage.results, results, strict=True):
            slots[slot] = result
        for slot, length in stage.trimmed:
            rows, count = slots[slot], int(to_host(slots[length]))
            valid = CardArray(rows.card, rows.memory, (count, *rows.shape[1:]), rows.dtype)
            slots[slot] = valid.copied_to(rows.card)
        for slot, source in stage.aliases:
            slots[slot] = x = slots[source]
            if type(x) is CardArray:
                x.is_shared = True
        return True


def _replaced_slots(stage: Stage) -> set[int]:
    if stage.plan is None or not stage.variables:
        return set()
    whole = calls.replaced_whole(stage.plan)
    pairs = zip(stage.arguments, stage.plan.arguments, strict=True)
    return {slot for slot, buffer in pairs if buffer in whole}


def layout_of(buffer: Any) -> Any:
    """All that a program's choice depends on, apart from small integers that it needs to know."""
    if type(buffer) is not CardArray and buffer.dtype.hasobject and not buffer.ndim:
        resource = buffer.item()
        if variables.is_variable(resource):
            held = resource.peek()
            return resource.shape if held is None else held.shape, resource.dtype, dtypes.resource
    return buffer.shape, buffer.dtype
