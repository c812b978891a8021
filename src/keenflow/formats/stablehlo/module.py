"""Lowers a graph, node by node, to the `main` of a module. docs/functions.md has its signature."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.kernels import name_op
from keenflow.core.lowering import NotLowered
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array
from keenflow.formats.stablehlo import syntax
from keenflow.formats.stablehlo.builder import HloBuilder
from keenflow.formats.stablehlo.instructions import Instruction, write_body
from keenflow.formats.stablehlo.sizes import Guard, Sizes
from keenflow.graph import passes
from keenflow.graph.inference import try_kernel
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit.extents import evaluate

_HALVES = frozenset({dtypes.float16, dtypes.bfloat16})
_MOST_FOLDED_ELEMENTS = 1024


class Parameter(NamedTuple):
    """The type of an argument of `main`. For a handle, it is that of the variable's value.

    Handles with the same `variable`, unless that is None, refer to one variable.
    """

    dtype: DType
    shape: Shape
    variable: Hashable = None


def write_module(
    graph: Graph, parameters: Sequence[Parameter], captures: Sequence[Array | Parameter]
) -> str:
    """The graph's inputs are `parameters`, then `captures`, whose arrays become constants."""
    rewrite = passes.Rewrite(graph)
    count = len(parameters)
    given = dict(zip(graph.inputs[:count], parameters, strict=True))
    first = {x.variable: value for value, x in reversed(given.items()) if x.variable is not None}
    for value, capture in zip(graph.inputs[count:], captures, strict=True):
        if not isinstance(capture, Parameter):
            rewrite.make_constant(value, capture)
        elif capture.variable in first:
            rewrite.replaced[value] = first[capture.variable]
        else:
            given[value] = capture
    rewrite.graph.inputs = list(given)
    rewrite.graph.nodes = list(map(rewrite.updated, graph.nodes))
    graph = passes.optimize(rewrite.finish())
    fixed: dict[tuple[int, int], int] = {}
    while True:
        try:
            return _Writer(graph, list(given.values()), fixed).write_main()
        except _SizeForced as forced:
            fixed.update([forced.args[0]])


class _SizeForced(Exception):
    """An op accepts only one value for an unknown size, so the writing starts again with it."""


class _Operand(NamedTuple):
    """A value as shape rules see it."""

    term: Instruction
    held: Shape

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def shape(self) -> Shape:
        return self.term.shape

    @property
    def value(self) -> Array | None:
        return self.term.elements() if self.term.constant is None else self.term.constant


def _unwritable(what: str, reason: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"Cannot write {what} as StableHLO: {reason}")


def _check_dtype(what: str, dtype: DType) -> None:
    if dtype not in syntax.ELEMENT_TYPES:
        raise _unwritable(what, f"{dtype.name} tensors are not supported")


class _Writer(HloBuilder):
    def __init__(
        self, graph: Graph, parameters: Sequence[Parameter], fixed: Mapping[tuple[int, int], int]
    ) -> None:
        super().__init__()
        self._graph = graph
        self._given = parameters
        self._fixed = fixed
        known = [x.shape for x in parameters] + [value.shape for value in graph.slots()]
        self._unknown = Sizes({size for shape in known for size in shape or ()})
        self._terms: dict[Value, Instruction] = {}
        self._guards: dict[Guard, str] = {}
        self._arguments: list[Instruction] = []
        # By handle: each variable's argument, and the latest values of those that were written.
        self._initial: dict[Instruction, Instruction] = {}
        self._written: dict[Instruction, Instruction] = {}

    # The rest of the `Builder` protocol

    def read(self, handle: Instruction) -> Instruction:
        return self._written.get(handle) or self._initial[handle]

    def write(self, handle: Any, value: Any) -> None:
        if value.dtype is not self._initial[handle].dtype:
            raise NotLowered("the variable has another dtype")
        self._written[handle] = value

    # The walk

    def write_main(self) -> str:
        graph = self._graph
        for node in graph.nodes:
            for value in (*node.inputs, *node.outputs):
                if value.dtype is not dtypes.resource:
                    _check_dtype(f"the op {node.op.name}", value.dtype)
        for value in graph.outputs:
            _check_dtype("a result", value.dtype)
        for value, parameter in zip(graph.inputs, self._given, strict=True):
            self._add_argument(value, parameter)
        for value, array in graph.constants.items():
            self._terms[value] = self.constant(array, value.dtype)
        for node in graph.nodes:
            self._terms.update(zip(node.outputs, self._add_node(node), strict=True))
        return self._text()

    def _add_argument(self, value: Value, parameter: Parameter) -> None:
        place = len(self._arguments)
        _check_dtype(f"argument #{place}", parameter.dtype)
        if parameter.shape is None:
            raise _unwritable(f"argument #{place}", "its rank is unknown")
        shape: list[Size] = [self._fixed.get((place, i), n) for i, n in enumerate(parameter.shape)]
        unknown = [axis for axis, size in enumerate(shape) if size is None]
        for axis in unknown:
            shape[axis] = self._unknown.symbol(place, axis)
        argument = self._terms[value] = self.parameter(parameter.dtype, shape)
        self._arguments.append(argument)
        for axis in unknown:
            template = f"get_dimension_size {{0}}, dim = {axis} : {{signature}}"
            size = self.emit(template, dtypes.int32, (), argument)
            self.symbols.append(self.cast(size, dtypes.int64))
        if value.dtype is dtypes.resource:
            handle = self._terms[value] = self.parameter(dtypes.resource, ())
            self._initial[handle] = argument

    def _add_node(self, node: Node) -> Sequence[Instruction]:
        what = f"the op {node.op.name}"
        inputs = [self._terms[value] for value in node.inputs]
        operands = [_Operand(x, self.read(x).shape if x in self._initial else None) for x in inputs]
        try:
            if node.op.effects:
                # A variable's shape may be allowed to change, which only the graph knows.
                operands = [
                    x if shapes.is_known(value.held) else x._replace(held=value.held)
                    for x, value in zip(operands, node.inputs, strict=True)
                ]
            found = node.op.shape(*operands, **node.attrs)
            # That two sizes differ matters to the result only if the lowering asks too.
            guards = [x for x in self._unknown.take_guards() if not x.is_inequation]
            output_shapes = [found] if node.op.single_output else found
            terms = self._folded(node, inputs, output_shapes) or self._lowered(node, operands)
        except NotLowered as error:
            raise _unwritable(what, str(error) or "this use of it has no lowering") from None
        except errors.InvalidArgumentError as error:
            guards = self._unknown.take_guards()
            if forced := self._unknown.forced(guards):
                raise _SizeForced(forced) from None
            if guards:
                raise _unwritable(what, "it needs sizes that are unknown") from None
            raise name_op(error, node.op) from None
        guards += self._unknown.take_guards()
        if any(map(self._unknown.is_tie, guards)):
            raise _unwritable(what, "it needs sizes that are unknown")
        for guard in guards:
            self._guards.setdefault(guard, node.op.name)
        return terms

    def _folded(
        self, node: Node, inputs: Sequence[Instruction], output_shapes: Sequence[Shape]
    ) -> list[Instruction] | None:
        """Constants for a small result of constants, which only the given shapes have shown."""
        arrays: list[Any] = [term.constant for term in inputs]
        counts = map(shapes.element_count, output_shapes)
        if node.op.effects or any(array is None for array in arrays):
            return None
        if node.op.lower and not all(type(n) is int and n <= _MOST_FOLDED_ELEMENTS for n in counts):
            return None
        results = try_kernel(node.op, node.inputs, arrays, node.attrs, node.outputs)
        return list(map(self.constant, results or (), [y.dtype for y in node.outputs]))

    def _lowered(self, node: Node, operands: Sequence[_Operand]) -> Sequence[Instruction]:
        if node.op.lower is None:
            return self._followed(node, operands)
        inputs = [operand.term for operand in operands]
        before = self.roundings
        try:
            terms = self._lower(node, inputs)
        except NotLowered:
            with suppress(NotLowered):
                return self._followed(node, operands)
            raise
        has_halves = any(x.dtype in _HALVES for x in inputs)
        names_dtypes = any(isinstance(attr, DType) for attr in node.attrs.values())
        if has_halves and self.roundings > before + 1 and not (node.op.effects or names_dtypes):
            # As in its kernel, an op on 16-bit floats computes in float32 and rounds once.
            wide = [self.cast(x, dtypes.float32) if x.dtype in _HALVES else x for x in inputs]
            return list(map(self.cast, self._lower(node, wide), [y.dtype for y in node.outputs]))
        return terms

    def _lower(self, node: Node, inputs: Sequence[Instruction]) -> Sequence[Instruction]:
        assert node.op.lower is not None
        results = node.op.lower(self, *inputs, **node.attrs)
        return [results] if node.op.single_output else results or ()

    def _followed(self, node: Node, operands: Sequence[_Operand]) -> list[Instruction]:
        """An op with no lowering can still be written where it only rearranges sizes."""
        op = node.op
        if op.partial and op.single_output and node.outputs[0].dtype.is_integer:
            known = op.partial(*operands, **node.attrs)
            if known is not None and all(size is not None for size in known.flat):
                flat = self.literal(list(known.flat), node.outputs[0].dtype)
                return [self.reshape(flat, known.shape)]
        raise NotLowered("it has no lowering")

    def _assertion(self, guard: Guard, op_name: str) -> Instruction:
        """The custom call that XLA's shape refinement checks and removes."""
        size = evaluate(guard.polynomial, self.symbols)
        holds = self.equal(size, 0) if guard.relation is operator.eq else guard.relation(size, 0)
        message = syntax.quoted(f"{op_name} was written for {self._unknown.describe(guard)}")
        template = (
            f"custom_call @shape_assertion({{0}}) {{{{error_message = {message}, "
            "has_side_effect = true}} : (tensor<i1>) -> ()"
        )
        return self.emit(template, dtypes.bool, (), self.equal(holds, guard.answer))

    def _text(self) -> str:
        results = [self._terms[value] for value in self._graph.outputs]
        notes: dict[Instruction, str] = {}
        for handle, argument in self._initial.items():
            if handle in self._written:
                if self._written[handle].type == argument.type and "?" not in argument.type:
                    notes[argument] = f" {{tf.aliasing_output = {len(results)} : i32}}"
                results.append(self._written[handle])
        assertions = [self._assertion(*entry) for entry in self._guards.items()]
        declared = (f"%arg{i}: {x.type}{notes.get(x, '')}" for i, x in enumerate(self._arguments))
        types = ", ".join(result.type for result in results)
        lines = [
            f"module @{syntax.quoted(self._graph.name or 'function')} {{",
            f"  func.func public @main({', '.join(declared)}) -> ({types}) {{",
            *(f"    {line}" for line in write_body(self._arguments, assertions, results)),
            "  }",
            "}",
        ]
        return "\n".join(lines) + "\n"
