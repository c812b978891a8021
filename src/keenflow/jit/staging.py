"""Lowers a graph, for one pattern of input shapes, to native segments and the nodes between them.

A run keeps its arrays in a list. Every value of the graph has a slot there, in the order inputs,
constants, outputs of nodes; the slots after those hold what only native code reads.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.kernels import run_kernel
from keenflow.core.lowering import NotLowered
from keenflow.core.op import Effect
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit import preparation, schedule
from keenflow.jit.builder import NATIVE_DTYPES, TermBuilder
from keenflow.jit.loops import Plan
from keenflow.jit.patterns import Source
from keenflow.jit.terms import Input, Term, reachable

_MOST_FOLDED_ELEMENTS = 1024
# Up to here, no offset or arena size can overflow 64 bits. It also keeps fused code from
# labouring for hours through an array that NumPy would have refused to allocate.
_MOST_ELEMENTS = 1 << 38


class Held(NamedTuple):
    """A variable that a segment uses: the slots of its handle and of its array."""

    handle: int
    array: int
    written: bool


@dataclass
class Stage:
    """Some nodes of the graph, by position. Without a plan, their kernels run."""

    nodes: list[int] = field(default_factory=list)
    plan: Plan | None = None
    arguments: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    variables: list[Held] = field(default_factory=list)
    # Pairs of slots, (to, from), for values that are just one of the segment's arguments.
    aliases: list[tuple[int, int]] = field(default_factory=list)
    # It has no nodes, and prepares weights for the next stage. Its results can be kept.
    prepares: bool = False


class Staged(NamedTuple):
    """`preset` has the slots that are filled before a run, some with symbolic sizes."""

    stages: list[Stage]
    preset: dict[int, tuple[Array, DType]]
    slot_count: int


def stage(graph: Graph, sources: Sequence[Source], threads: int) -> Staged:
    """Raises an op's error if its shape rule rejects these sources, or its result is too large."""
    stager = _Stager(graph, sources, threads)
    try:
        return stager.run()
    finally:
        # Its terms refer back to it, and that cycle would keep the graph's captures alive.
        vars(stager).clear()


class _Operand(NamedTuple):
    """A value as shape rules see it. With no term, only a run will tell its shape."""

    dtype: DType
    term: Term | None
    held: Shape

    @property
    def shape(self) -> Shape:
        return None if self.term is None else self.term.shape

    @property
    def value(self) -> Array | None:
        if self.term is None:
            return None
        if self.term.constant is not None:
            return self.term.constant
        return self.term.builder.known.elements(self.term)


class _Stager(TermBuilder):
    def __init__(self, graph: Graph, sources: Sequence[Source], threads: int) -> None:
        super().__init__(self._preset_constant, threads)
        self.graph = graph
        self.slots = graph.slots()
        self.slot_count = len(self.slots)
        self.preset: dict[int, tuple[Array, DType]] = {}
        self.stages: list[Stage] = []
        self.last_use = {v: n for n, node in enumerate(graph.nodes) for v in node.inputs}
        self.last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))
        self.terms: dict[Value, Term | None] = {}
        # The variables whose shapes are known, by handle.
        self.held: dict[Term | None, Source] = {}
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

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _preset_constant(self, array: Array, dtype: DType) -> int:
        slot = self._new_slot()
        self.preset[slot] = array, dtype
        return slot

    def _begin_segment(self) -> None:
        self.segment = Stage()
        self.pending: dict[Value, None] = {}
        self.checks: list[Term] = []
        self.initial: dict[Term, Input] = {}
        self.written: dict[Term, Term] = {}

    # The rest of the `Builder` protocol

    def check(self, condition: Term) -> None:
        self.checks.append(self.reduce("min", condition, range(len(condition.shape))))

    def _initial(self, handle: Term) -> Input:
        if handle not in self.initial:
            source = self.held.get(handle)
            if source is None or source.dtype not in NATIVE_DTYPES:
                raise NotLowered
            self.initial[handle] = self.input(self._new_slot(), source.dtype, source.shape)
        return self.initial[handle]

    def read(self, handle: Term) -> Term:
        return self.written.get(handle) or self._initial(handle)

    def write(self, handle: Term, value: Term) -> None:
        old = self._initial(handle)
        if value.dtype is not old.dtype or value.shape != old.shape:
            raise NotLowered
        self.written[handle] = self.broadcast(value, old.shape)

    # The walk

    def run(self) -> Staged:
        for position, node in enumerate(self.graph.nodes):
            operands = [self._operand(value) for value in node.inputs]
            results = node.op.shape(*operands, **node.attrs)
            output_shapes = [results] if node.op.single_output else results
            counts = list(map(shapes.element_count, output_shapes))
            if any(count is not None and count > _MOST_ELEMENTS for count in counts):
                raise errors.ResourceExhaustedError(None, None, f"{node.op.name} is too large")
            terms = self._folded(node, counts) or self._lowered(node)
            if terms is None:
                self._add_kernel_stage(position, node, output_shapes)
            else:
                self.segment.nodes.append(position)
                self.terms.update(zip(node.outputs, terms, strict=True))
                self.pending |= dict.fromkeys(node.outputs)
        self._end_segment(len(self.graph.nodes))
        return Staged(self.stages, self.preset, self.slot_count)

    def _operand(self, value: Value) -> _Operand:
        term = self.terms[value]
        return _Operand(value.dtype, term, self.held[term].shape if term in self.held else None)

    def _folded(self, node: Node, counts: Sequence[Size]) -> list[Term] | None:
        arrays: list[Any] = [term and term.constant for term in map(self.terms.get, node.inputs)]
        if node.op.effects or any(array is None for array in arrays):
            return None
        if any(value.dtype is dtypes.variant for value in node.outputs):
            return None
        if not all(isinstance(n, int) and n <= _MOST_FOLDED_ELEMENTS for n in counts):
            return None
        input_dtypes = [value.dtype for value in node.inputs]
        output_dtypes = [value.dtype for value in node.outputs]
        try:
            results = run_kernel(node.op, arrays, node.attrs, input_dtypes, output_dtypes)
        except errors.OpError:
            return None
        return list(map(self.constant, results, output_dtypes))

    def _lowered(self, node: Node) -> Sequence[Term] | None:
        inputs = [self.terms[value] for value in node.inputs]
        if node.op.lower is None or None in inputs:
            return None
        check_count = len(self.checks)
        try:
            results = node.op.lower(self, *inputs, **node.attrs)
        except NotLowered:
            del self.checks[check_count:]
            return None
        terms: Sequence[Term] = [results] if node.op.single_output else results or ()
        assert [term.dtype for term in terms] == [value.dtype for value in node.outputs], node.op
        return terms

    def _add_kernel_stage(self, position: int, node: Node, output_shapes: Sequence[Shape]) -> None:
        """Runs a node before the open segment if it can, so as not to cut the segment in two."""
        effects = node.op.effects
        movable = effects == Effect.RANDOM or not (effects or self.written)
        if not (movable and all(v not in self.pending or self._preset(v) for v in node.inputs)):
            self._end_segment(position)
        self.stages.append(Stage([position]))
        for value, shape in zip(node.outputs, output_shapes, strict=True):
            self.terms[value] = None
            if shape is not None and shapes.is_known(shape):
                self.terms[value] = self.input(self.slots[value], value.dtype, shape)
        if Effect.WRITE in effects:
            # The kernel may change a variable's shape, unless that is declared in full; through
            # an unknown handle, any variable's.
            handles = [
                self.terms[v]
                for v in node.inputs
                if v.dtype is dtypes.resource and not shapes.is_known(v.held)
            ]
            for handle in handles if self.held.keys() >= set(handles) else list(self.held):
                self.held.pop(handle, None)

    def _preset(self, value: Value) -> bool:
        """Fills a value's slot before the run, if its elements are known by then."""
        elements = self._operand(value).value
        if elements is not None:
            self.preset[self.slots[value]] = elements, value.dtype
        return elements is not None

    def _end_segment(self, position: int) -> None:
        """Closes the open segment. What nodes from `position` on still need becomes its results."""
        segment = self.segment
        writes = {self.initial[handle]: value for handle, value in self.written.items()}
        results: list[Term] = []
        for value in self.pending:
            if self.last_use.get(value, -1) < position or self._preset(value):
                continue
            term: Any = self.terms[value]
            slot = self.slots[value]
            if isinstance(term, Input) and term not in writes:
                segment.aliases.append((slot, term.slot))
            else:
                segment.results.append(slot)
                results.append(term)
            self.terms[value] = self.input(slot, term.dtype, term.shape)
        if segment.nodes:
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
        steady = {term.slot for term in self.initial.values() if term not in written}
        steady.update(self.preset, range(first, first + len(self.graph.constants)))
        kept = preparation.worth_keeping(roots, steady)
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
            found.update(filter(None, map(self.terms.get, self.graph.inputs)))  # type: ignore[arg-type]
        return sorted(found, key=lambda term: (term.slot < len(self.graph.inputs), term.slot))
