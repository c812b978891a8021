"""Lowers a graph, for one pattern of input shapes, to native segments and the nodes between them.

A run keeps its arrays in a list. Every value of the graph has a slot there, in the order inputs,
constants, outputs of nodes; the slots after those hold what only native code reads.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.op import Effect
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit import parts, preparation, schedule
from keenflow.jit.extents import Extent, Scope
from keenflow.jit.flow import blocks
from keenflow.jit.flow.lists import Listed, is_too_large
from keenflow.jit.flow.room import Room
from keenflow.jit.loops import Plan
from keenflow.jit.nodes import NodeBuilder
from keenflow.jit.patterns import Source
from keenflow.jit.terms import Input, Term, Trimmed, reachable

# After this many, no list at all is lowered.
_MOST_ATTEMPTS = 5


class Held(NamedTuple):
    """A variable that a segment uses: the slots of its handle and of its array."""

    handle: int
    array: int
    written: bool


@dataclass
class Stage:
    """Some nodes of the graph, by position. With neither a plan nor a part, their kernels run."""

    nodes: list[int] = field(default_factory=list)
    plan: Plan | None = None
    arguments: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    variables: list[Held] = field(default_factory=list)
    # Pairs of slots, (to, from), for values that are just one of the segment's arguments.
    aliases: list[tuple[int, int]] = field(default_factory=list)
    # Pairs of slots, (rows, count), for results of which only so many rows are valid.
    trimmed: list[tuple[int, int]] = field(default_factory=list)
    # It has no nodes, and prepares weights for the next stage. Its results can be kept.
    prepares: bool = False
    part: parts.Part | None = None


class Staged(NamedTuple):
    """`preset` has the slots that are filled before a run, some with symbolic sizes."""

    stages: list[Stage]
    preset: dict[int, tuple[Array, DType]]
    slot_count: int


def stage(
    graph: Graph,
    sources: Sequence[Source],
    threads: int,
    scope: Scope,
    kind: "type[Stager] | None" = None,
) -> Staged:
    """Raises an op's error if its shape rule rejects these sources, or its result is too large.

    A list cannot leave a segment. If one would, the graph is staged again with kernels making it.
    """
    room, refused = Room(scope), set[Value]()
    for attempt in itertools.count(1):
        stager = (kind or Stager)(graph, sources, threads, room, refused)
        try:
            staged, escaped = stager.run(), stager.escaped
        finally:
            # Its terms refer back to it, and that cycle would keep the graph's captures alive.
            vars(stager).clear()
        if not escaped:
            break
        # New lists go first, since the others may have escaped only for want of them.
        refused.update([value for value, held in escaped.items() if held.is_new] or escaped)
        for node in reversed(graph.nodes):
            if attempt >= _MOST_ATTEMPTS or not refused.isdisjoint(node.outputs):
                refused.update(x for x in node.inputs if x.dtype is dtypes.variant)
    return staged


def _may_vary(term: Term | None) -> bool:
    return term is None or any(isinstance(size, Extent) for size in term.shape)


class Stager(NodeBuilder):
    """Cuts the graph into stages. If a list has `escaped` from a segment, the run is void."""

    def __init__(
        self,
        graph: Graph,
        sources: Sequence[Source],
        threads: int,
        room: Room,
        refused: Set[Value],
    ) -> None:
        self.slots = graph.slots()
        super().__init__(len(self.slots), threads, room, refused)
        self.escaped: dict[Value, Listed] = {}
        self.graph = graph
        self.stages: list[Stage] = []
        self.last_use = {v: n for n, node in enumerate(graph.nodes) for v in node.inputs}
        self.last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))
        self.terms: dict[Value, Term | None] = {}
        for slot, (value, source) in enumerate(zip(self.slots, sources, strict=False)):
            self.terms[value] = self._source_term(slot, value, source)
        self._begin_segment()

    def _source_term(self, slot: int, value: Value, source: Source) -> Term:
        if value.dtype is dtypes.resource:
            handle = self.input(slot, value.dtype, ())
            if source.dtype is not dtypes.string:
                self.held[handle] = source
            return handle
        if source.elements is None:
            return self.input(slot, value.dtype, source.shape)
        if source.elements.dtype != object:
            return self.constant(source.elements, source.dtype)
        return self.reshape(self.literal(list(source.elements.flat), source.dtype), source.shape)

    def _begin_segment(self) -> None:
        self.segment = Stage()
        self.pending: dict[Value, Term] = {}
        self.initial, self.checks, self.written = {}, [], {}

    def run(self) -> Staged:
        nodes, staged_to = self.graph.nodes, 0
        for position, node in enumerate(nodes):
            if position < staged_to:
                continue
            inputs = [self.terms[value] for value in node.inputs]
            waits = None in inputs and parts.may_be_lowered(node)
            if waits and (positions := parts.part_from(nodes, position)):
                self._add_part(positions)
                staged_to = positions.stop
                continue
            output_shapes, terms = self._walk(node, inputs)
            if terms is None:
                self._add_kernel_stage(position, node, output_shapes)
                self._follow_new_list(node)
                continue
            self.segment.nodes.append(position)
            for value, term in zip(node.outputs, terms, strict=True):
                self.pending[value] = term
                self.terms[value] = None if isinstance(term, Trimmed) else term
        self._end_segment(len(self.graph.nodes))
        return Staged(self.stages, self.preset, self.slot_count)

    def _add_kernel_stage(self, position: int, node: Node, output_shapes: Sequence[Shape]) -> None:
        """Runs a node before the open segment if it can, so as not to cut the segment in two."""
        effects = node.op.effects
        movable = effects == Effect.RANDOM or not (effects or self.written or self.checks)
        if not (movable and all(v not in self.pending or self._preset(v) for v in node.inputs)):
            self._end_segment(position)
        self.stages.append(Stage([position]))
        self._ran_outside(node, output_shapes)

    def _add_part(self, positions: range) -> None:
        self._end_segment(positions.start)
        nodes, slots = self.graph.nodes[positions.start : positions.stop], self.slots
        made = dict.fromkeys(value for node in nodes for value in node.outputs)
        taken = dict.fromkeys(value for node in nodes for value in node.inputs if value not in made)
        arguments = [value for value in taken if value not in self.graph.constants]
        part = parts.Part(
            positions,
            tuple(slots[value] for value in arguments),
            tuple(slots[value] for value in made if self.last_use.get(value, -1) >= positions.stop),
            frozenset(slots[x] for x in arguments if x.dtype in dtypes.INDICES and x in self.sizes),
            frozenset(slots[x] for x in arguments if _may_vary(self.terms[x])),
        )
        self.stages.append(Stage(list(positions), part=part))
        for node in nodes:
            self._ran_outside(node, self._output_shapes(node, [self.terms[x] for x in node.inputs]))

    @functools.cached_property
    def sizes(self) -> set[Value]:
        return parts.sizes_in(self.graph)

    def _ran_outside(self, node: Node, output_shapes: Sequence[Shape]) -> None:
        """Notes what a node that is in no segment leaves in the slots and in the variables."""
        for value, shape in zip(node.outputs, output_shapes, strict=True):
            self.terms[value] = None
            if shape is not None and shapes.is_known(shape):
                self.terms[value] = self.input(self.slots[value], value.dtype, shape)
        if Effect.WRITE in node.op.effects:
            # The kernel may change a variable's shape, unless that is declared in full; through
            # an unknown handle, any variable's.
            handles = [
                self.terms[v]
                for v in node.inputs
                if v.dtype is dtypes.resource and not shapes.is_known(v.held)
            ]
            for handle in handles if self.held.keys() >= set(handles) else list(self.held):
                self.held.pop(handle, None)

    def _follow_new_list(self, node: Node) -> None:
        """A list with nothing in it yet can be in a slot and in any number of segments too."""
        inputs = [self.terms[value] for value in node.inputs]
        if node.op.effects or [value.dtype for value in node.outputs] != [dtypes.variant]:
            return
        count = len(self.checks)
        made = next(iter(self._lowered(node, inputs) or ()), None)
        # The kernel has made these checks.
        del self.checks[count:]
        if isinstance(made, Listed) and made.is_new:
            self.terms[node.outputs[0]] = made

    def _preset(self, value: Value) -> bool:
        """Fills a value's slot before the run, if its elements are known by then."""
        elements = self._operand(value, self.terms[value]).value
        if elements is not None:
            self.preset[self.slots[value]] = elements, value.dtype
        return elements is not None

    def _end_segment(self, position: int) -> None:
        """Closes the open segment. What nodes from `position` on still need becomes its results."""
        segment = self.segment
        writes = {self.initial[handle]: value for handle, value in self.written.items()}
        results: list[Term] = []
        for value, term in self.pending.items():
            if self.last_use.get(value, -1) < position or self._preset(value):
                continue
            slot = self.slots[value]
            if isinstance(term, Trimmed):
                segment.trimmed.append((slot, self._new_slot()))
                segment.results += segment.trimmed[-1]
                results += term.args
                continue
            if isinstance(term, Listed):
                self.escaped[value] = term
            elif isinstance(term, Input) and term not in writes:
                segment.aliases.append((slot, term.slot))
            else:
                segment.results.append(slot)
                results.append(term)
            self.terms[value] = self.input(slot, term.dtype, term.shape)
        flows = blocks.prune([*results, *writes.values(), *self.checks])
        if any(is_too_large(x.dtype, x.shape) for flow in flows for x in flow.state):
            self.escaped |= {v: x for v, x in self.pending.items() if isinstance(x, Listed)}
        if segment.nodes and not self.escaped:
            handles: dict[Any, Input] = self.initial
            segment.variables = [Held(h.slot, a.slot, a in writes) for h, a in handles.items()]
            twin = self._prepare([*results, *writes.values(), *self.checks], writes)
            results, self.checks = list(map(twin, results)), list(map(twin, self.checks))
            writes = {variable: twin(value) for variable, value in writes.items()}
            roots = [*results, *writes, *writes.values(), *self.checks]
            arguments = self._arguments(
                roots, whole_graph=len(segment.nodes) == len(self.graph.nodes)
            )
            segment.arguments = [term.slot for term in arguments]
            segment.plan = schedule.plan(arguments, results, writes, self.checks)
            self.stages.append(segment)
        self._begin_segment()

    def _prepare(self, roots: Sequence[Term], written: Collection[Input]) -> Callable[[Term], Term]:
        """Adds a stage for the open segment's work on weights alone, if that is worth keeping.

        Returns what gives each root in terms of that stage's results.
        """
        first = len(self.graph.inputs)
        constants = range(first, first + len(self.graph.constants))
        unwritten = {term.slot for term in self.initial.values() if term not in written}
        kept = preparation.worth_keeping(
            roots, lambda slot: slot in unwritten or slot in self.preset or slot in constants
        )
        if not kept:
            return lambda root: root
        inputs = {term: self.input(self._new_slot(), term.dtype, term.shape) for term in kept}
        arguments = self._arguments(kept, whole_graph=False)
        stage = Stage(plan=schedule.plan(arguments, kept, {}, ()), prepares=True)
        stage.arguments = [term.slot for term in arguments]
        stage.results = [term.slot for term in inputs.values()]
        # Each variable is read once, so that both stages see the same value.
        stage.variables = [held for held in self.segment.variables if not held.written]
        self.segment.variables = [held for held in self.segment.variables if held.written]
        self.stages.append(stage)
        return preparation.substitution(roots, inputs)

    def _arguments(self, roots: Sequence[Term], whole_graph: bool) -> list[Input]:
        """What the roots read, with the graph's inputs last.

        A segment that is the whole graph takes all of those, so it can be called with them as is.
        """
        found = {term for term in reachable(roots) if isinstance(term, Input)}
        if whole_graph and not self.held:
            found.update(x for x in map(self.terms.get, self.graph.inputs) if isinstance(x, Input))
        return sorted(found, key=lambda term: (term.slot < len(self.graph.inputs), term.slot))
