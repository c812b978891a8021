"""Turns one node into terms: by its kernel if its inputs are constant, else by its lowering."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import NotLowered
from keenflow.core.op import Effect
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array
from keenflow.graph.inference import try_kernel
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit.flow.builder import FlowBuilder
from keenflow.jit.flow.room import Room
from keenflow.jit.patterns import Source
from keenflow.jit.terms import Input, Term, Trimmed

# A random op writes its counter.
_WRITING = Effect.WRITE | Effect.RANDOM
_MOST_FOLDED_ELEMENTS = 1024
# Up to here, no offset or arena size can overflow 64 bits. It also keeps fused code from
# labouring for hours through an array that NumPy would have refused to allocate.
_MOST_ELEMENTS = 1 << 38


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


class NodeBuilder(FlowBuilder):
    """The whole `Builder` protocol. No node that gives a `refused` value is lowered.

    Constants and the arrays of variables get slots from `slot_count` on.
    """

    def __init__(self, slot_count: int, threads: int, room: Room, refused: Set[Value]) -> None:
        super().__init__(self._preset_constant, threads, room)
        self.refused = refused
        self.slot_count = slot_count
        self.preset: dict[int, tuple[Array, DType]] = {}
        # By handle: the variables whose shapes are known, and their arrays as the segment begins.
        self.held: dict[Term | None, Source] = {}
        self.initial: dict[Term, Input] = {}

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _preset_constant(self, array: Array, dtype: DType) -> int:
        slot = self._new_slot()
        self.preset[slot] = array, dtype
        return slot

    def initial_value(self, handle: Term) -> Input:
        if handle not in self.initial:
            source = self.held.get(handle)
            if source is None or source.dtype not in self.native_dtypes:
                raise NotLowered
            self.initial[handle] = self.input(self._new_slot(), source.dtype, source.shape)
        return self.initial[handle]

    def own_variable(self, handle: Array, dtype: DType, shape: Sequence[Size]) -> Term:
        term = self.stored(handle, dtypes.resource)
        self.held[term] = Source(dtype, tuple(shape))
        return term

    def call(self, graph: Graph, inputs: Sequence[Term], captured: Sequence[Array]) -> list[Term]:
        terms = dict(zip(graph.inputs, inputs, strict=False))
        arrays = dict(zip(graph.inputs[len(inputs) :], captured, strict=True)) | graph.constants
        terms |= {value: self.constant(array, value.dtype) for value, array in arrays.items()}
        for node in graph.nodes:
            try:
                _, results = self._walk(node, [terms[value] for value in node.inputs])
            except errors.OpError:
                # The node may never be reached.
                raise NotLowered from None
            if results is None or any(isinstance(term, Trimmed) for term in results):
                raise NotLowered
            terms.update(zip(node.outputs, results, strict=True))
        return [terms[value] for value in graph.outputs]

    def _walk(
        self, node: Node, inputs: Sequence[Term | None]
    ) -> tuple[Sequence[Shape], Sequence[Term] | None]:
        """The shapes of a node's outputs, and their terms if it has any."""
        output_shapes = self._output_shapes(node, inputs)
        counts = list(map(shapes.element_count, output_shapes))
        if any(count is not None and count > _MOST_ELEMENTS for count in counts):
            raise errors.ResourceExhaustedError(None, None, f"{node.op.name} is too large")
        if not self.refused.isdisjoint(node.outputs):
            return output_shapes, None
        return output_shapes, self._folded(node, inputs, counts) or self._lowered(node, inputs)

    def _output_shapes(self, node: Node, inputs: Sequence[Term | None]) -> Sequence[Shape]:
        results = node.op.shape(*map(self._operand, node.inputs, inputs), **node.attrs)
        return [results] if node.op.single_output else results

    def _operand(self, value: Value, term: Term | None) -> _Operand:
        return _Operand(value.dtype, term, self.held[term].shape if term in self.held else None)

    def _folded(
        self, node: Node, inputs: Sequence[Term | None], counts: Sequence[Size]
    ) -> list[Term] | None:
        arrays: list[Any] = [term and term.constant for term in inputs]
        if node.op.effects or any(array is None for array in arrays):
            return None
        if any(value.dtype is dtypes.variant for value in node.outputs):
            return None
        if not all(isinstance(n, int) and n <= _MOST_FOLDED_ELEMENTS for n in counts):
            return None
        results = try_kernel(node.op, node.inputs, arrays, node.attrs, node.outputs)
        if results is None:
            return None
        return list(map(self.constant, results, [value.dtype for value in node.outputs]))

    def _lowered(self, node: Node, inputs: Sequence[Term | None]) -> Sequence[Term] | None:
        if node.op.lower is None or None in inputs:
            return None
        check_count, read_count = len(self.checks), len(self.initial)
        written = dict(self.written) if node.op.effects & _WRITING else self.written
        try:
            results = node.op.lower(self, *inputs, **node.attrs)
        except NotLowered:
            del self.checks[check_count:]
            while len(self.initial) > read_count:
                self.initial.popitem()
            self.written = written
            return None
        terms: Sequence[Term] = [results] if node.op.single_output else results or ()
        assert [term.dtype for term in terms] == [value.dtype for value in node.outputs], node.op
        return terms
