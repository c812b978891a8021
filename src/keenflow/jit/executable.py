"""A compiled graph, and how its stages run on one call's arrays."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from keenflow.core import debug, errors, spans
from keenflow.core.spans import listeners
from keenflow.core.tensor import Array
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph
from keenflow.jit import extents, preparation
from keenflow.jit import slots as slotting
from keenflow.jit.cpu import entry, llvm, runtime
from keenflow.jit.flow.room import Attempts
from keenflow.jit.loops import Plan, nested
from keenflow.jit.parts import Part
from keenflow.jit.patterns import Source
from keenflow.jit.staging import Stage, stage
from keenflow.ops import random_counters

Run = Callable[..., Sequence[Array] | None]
# What gives the function that runs a part on a list of arrays, or None to leave it to the kernels.
PartFinder = Callable[[Part], Callable[[Sequence[Array]], Sequence[Array]] | None]

_by_rank, _lock = attrgetter("rank"), attrgetter("lock")
_acquire, _release = methodcaller("acquire"), methodcaller("release")


class Executable:
    """The machine code of a graph. It serves every graph of the same structure."""

    def __init__(self, graph: Graph, sources: Sequence[Source], scope: extents.Scope) -> None:
        started = time.perf_counter_ns()
        sizes = "varying" if scope.hints else "fixed"
        self._staged = stage(graph, sources, runtime.thread_count(), scope)
        self._target = llvm.host()
        self._scope = scope
        self._natives: list[entry.Native | None] = []
        cached = []
        for each, ir in zip(self._staged.stages, self._modules(), strict=True):
            native = None
            if ir is not None:
                debug.log(4, ir)
                native, from_cache = entry.load(ir, self._target)
                cached.append(from_cache)
                if each.prepares:
                    native = preparation.Kept(native, bool(scope.hints))
            self._natives.append(native)
        stages = self._staged.stages
        slots = graph.slots()
        self._outputs = [slots[value] for value in graph.outputs]
        self._counters = slotting.counters(graph, self._staged.preset)
        self._frees = slotting.frees(graph, stages, self._outputs)
        kernels = sum(map(_kernel_count, stages))
        parts = sum(each.part is not None for each in stages)
        left = [graph.nodes[x.nodes[0]].op.name for x in stages if not (x.plan or x.part)]
        debug.log(
            1,
            f"compiled {graph.name} for {sizes} sizes: "
            f"native calls {len(cached)}, kernels {kernels}, "
            f"NumPy ops {len(left)}"
            + (f" ({', '.join(dict.fromkeys(left))})" if left else "")
            + (f", parts left until their shapes are known {parts}" if parts else ""),
        )
        spans.report("compile", graph.name, started, kernels=kernels)
        took = (time.perf_counter_ns() - started) / 1e6
        debug.log(2, f"compiling took {took:.1f} ms; modules found on disk: {sum(cached)}")

    def _modules(self) -> list[str | None]:
        return [
            entry.emit_module(each.plan, len(self._scope.hints), self._target)
            if each.plan and (each.plan.kernels or each.plan.results)
            else None
            for each in self._staged.stages
        ]

    def llvm_ir(self) -> str:
        return "\n".join(filter(None, self._modules()))

    def assembly(self) -> str:
        return "\n".join(llvm.assembly(ir, self._target) for ir in self._modules() if ir)

    def bind(
        self, interpreter: Interpreter, symbols: Sequence[int], find: PartFinder = lambda part: None
    ) -> "Binding":
        """This code for one graph's constants and one set of values of the symbols."""
        staged, graph = self._staged, interpreter.graph
        slots: list[Any] = [None] * len(graph.inputs) + list(graph.constants.values())
        slots += [None] * (staged.slot_count - len(slots))
        for slot, (elements, dtype) in staged.preset.items():
            symbolic = elements.dtype != dtype._numpy
            slots[slot] = (
                extents.concrete(elements, dtype._numpy, symbols) if symbolic else elements
            )
        for slot, position in self._counters.items():
            slots[slot] = random_counters.handle_of(graph.nodes[position].attrs)
        sizes = np.array(symbols, np.int64)

        def bound(native: entry.Native, plan: Plan) -> entry.Native:
            if len(self._scope.hints) > len(symbols) or plan.has_loops:
                return Attempts(native, plan, self._scope, symbols)
            return functools.partial(native, sizes) if symbols else native

        natives = [
            bound(native, each.plan) if native and each.plan else each.part and find(each.part)
            for native, each in zip(self._natives, staged.stages, strict=True)
        ]
        steps = list(zip(staged.stages, natives, self._frees, strict=True))
        return Binding(interpreter, steps, slots, self._outputs)


def _kernel_count(each: Stage) -> int:
    return len(list(nested(each.plan.kernels))) if each.plan else 0


class Binding:
    """Runs a graph on arrays of the shapes that it was bound for. It keeps no state of a run."""

    def __init__(
        self,
        interpreter: Interpreter,
        steps: Sequence[tuple[Stage, entry.Native | None, list[int]]],
        slots: list[Any],
        outputs: list[int],
    ) -> None:
        self._interpreter = interpreter
        self._steps = steps
        self._presets = slots[len(interpreter.graph.inputs) :]
        self._outputs = outputs
        self.direct = self._direct(slots)

    def _direct(self, slots: list[Any]) -> Run | None:
        """The native entry itself, if it does all the work and checks every input's shape."""
        if len(self._steps) != 1:
            return None
        ((only, native, _),) = self._steps
        inputs = list(range(len(self._interpreter.graph.inputs)))
        extras = only.arguments[: len(only.arguments) - len(inputs)]
        if native is None or only.part or only.variables or only.results != self._outputs:
            return None
        if only.arguments != extras + inputs:
            return None
        arrays = [_dense(slots[slot]) for slot in extras]
        return functools.partial(native, *arrays) if arrays else native

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if listeners:
            return self._profiled(arrays)
        slots = [*arrays, *self._presets]
        for each, native, frees in self._steps:
            if not (_run_segment if each.plan else _run_part)(each, native, slots):
                # After a native call that declined, the kernels raise the error in its place.
                for position in each.nodes:
                    self._interpreter.run_node(position, slots)
            for slot in frees:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    def _profiled(self, arrays: Sequence[Array]) -> list[Array]:
        """The same run, with each stage reported. It is apart so that others pay nothing for it."""
        slots = [*arrays, *self._presets]
        for (each, native, frees), (name, details) in zip(self._steps, self._labels, strict=True):
            started = time.perf_counter_ns()
            if each.plan is not None and _run_segment(each, native, slots):
                spans.report("native", name, started, **details)
            elif each.plan is not None or not _run_part(each, native, slots):
                for position in each.nodes:
                    self._interpreter.time_node(position, slots)
            for slot in frees:
                slots[slot] = None
        return [slots[slot] for slot in self._outputs]

    @functools.cached_property
    def _labels(self) -> list[tuple[str, dict[str, Any]]]:
        """For each stage, a name that lists its ops, and the details of its events."""
        graph = self._interpreter.graph
        labels = []
        for number, (each, _, _) in enumerate(self._steps):
            uses = Counter(graph.nodes[position].op.name for position in each.nodes)
            ops = ", ".join(name if n == 1 else f"{n} {name}" for name, n in uses.items())
            kernels = _kernel_count(each)
            details = {"function": graph.name, "ops": dict(uses), "kernels": kernels}
            labels.append((f"{graph.name}/{number}: {ops}", details))
        return labels


def _dense(array: Array) -> Array:
    return np.require(array, requirements=["C", "A"])


def _run_part(each: Stage, run: Callable[..., Any] | None, slots: list[Any]) -> bool:
    """False if the stage is not a part that has a function of its own."""
    if run is None or each.part is None:
        return False
    results = run([slots[slot] for slot in each.part.arguments])
    for slot, result in zip(each.part.results, results, strict=True):
        slots[slot] = result
    return True


def _run_segment(segment: Stage, native: entry.Native | None, slots: list[Any]) -> bool:
    """False if the native code declined, and changed nothing."""
    written = {}
    for handle, array, is_written in segment.variables:
        if is_written:
            written[slots[handle].item()] = array
        elif (storage := slots[handle].item()).value is None:
            return False
        else:
            slots[array] = storage.read()
    if native is not None:
        # Ctrl-C can strike after any call that Python code makes. So one call into C takes the
        # locks and lists them, and one more releases them.
        locks: list[Any] = []
        releases = map(_release, locks)
        try:
            if written:
                locks.extend(filter(_acquire, map(_lock, sorted(written, key=_by_rank))))
                for storage, array in written.items():
                    slots[array] = storage.own()
            arguments = [slots[slot] for slot in segment.arguments]
            results = native(*arguments)
            if results is None:
                results = native(*map(_dense, arguments))
        except (MemoryError, errors.FailedPreconditionError):
            results = None
        finally:
            any(releases)
        if results is None:
            return False
        for slot, result in zip(segment.results, results, strict=True):
            slots[slot] = result
        for slot, length in segment.trimmed:
            slots[slot] = slots[slot][: slots[length]].copy()
    for slot, source in segment.aliases:
        slots[slot] = slots[source]
    return True
