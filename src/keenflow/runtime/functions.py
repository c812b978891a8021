"""A function as a context's library holds it: a name, flat inputs and outputs, and a body."""

import copy
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.contexts import Context, current_context
from keenflow.core.devices import Kernel
from keenflow.core.dispatch import convert_inputs
from keenflow.core.kernels import name_op
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor
from keenflow.formats import graph_writer, linking, messages
from keenflow.formats.function_reader import read_function
from keenflow.formats.outlines import Outline, canonical
from keenflow.function.call_ops import GraphBody
from keenflow.function.calls import GraphFunction, arrays_of
from keenflow.function.compiling import Compiler
from keenflow.function.concrete import ConcreteFunction
from keenflow.graph.ir import Graph
from keenflow.ops.variable import Variable


class Function:
    """Call it on flat inputs, or give it to `Context.add_function` and run it by name.

    Two are equal if their FunctionDefs are.
    """

    # The tensors that the function's last inputs stand for. A caller passes them like any others.
    captured_inputs: Sequence[Tensor] = ()

    def __init__(self, graph: Graph, literals: Sequence[Tensor] = ()) -> None:
        """`literals` are the values of the graph's last inputs. Each must be `is_literal`."""
        self._name = graph.name
        self._function = _checked(graph, literals)

    @staticmethod
    def parse(function_def: bytes) -> "Function":
        """The function that a serialized FunctionDef holds."""
        return _ParsedFunction(Outline(messages.parse("FunctionDef", function_def)))

    @staticmethod
    def from_concrete(concrete: ConcreteFunction, name: str | None = None) -> "Function":
        """A trace of a `tf.function`. Its inputs are the flat arguments, then `captured_inputs`."""
        if not isinstance(concrete, ConcreteFunction):
            raise TypeError(f"Expected what get_concrete_function returns, but got {concrete!r}.")
        op, captures = concrete._function.as_op
        assert isinstance(op.body, GraphBody)
        graph, literals = copy.copy(op.body.graph), op.body.literals
        graph.name = name or graph_writer.name_by_content(graph, arrays_of(literals))
        function = Function(graph, literals)
        function._function.compiler = op.body.compiler
        function.captured_inputs = tuple(captures)
        return function

    @property
    def name(self) -> str:
        return self._name

    @property
    def function_def(self) -> Any:
        """A new protobuf message, with the fields of TensorFlow's FunctionDef."""
        return graph_writer.function_def(self._function.graph, arrays_of(self._function.captures))

    def serialize(self) -> bytes:
        return messages.serialize(self.function_def)

    def __call__(self, *inputs: Any) -> list[Tensor]:
        op = self._op
        given = list(inputs)
        for place, (arg, x) in enumerate(zip(op.inputs, inputs, strict=False)):
            if arg.type is dtypes.resource and isinstance(x, Variable):
                given[place] = x._accessed().handle
        tensors = convert_inputs(op, given)
        try:
            op.output_dtypes(tuple([tensor._dtype for tensor in tensors]), {})
        except errors.OpError as error:
            raise name_op(error, op) from None
        return self._function(tensors)

    def _run_on_host(self, context: Context, arrays: Sequence[Array]) -> list[Array] | None:
        # This is `context._scope()` for a thread with no mode, written out for speed.
        state = local.state
        state.eager, state.plain = context, False
        try:
            function = self._function
            op: Any = function.as_op[0]
            if op.body.requests or not op.outputs or op.body.may_wait:
                return None
            input_dtypes, host = op.body.input_dtypes, context._devices.host
            kernel = Kernel(op, {}, input_dtypes, function.output_dtypes, context, host, None)
            return kernel.run_on_host(arrays)
        finally:
            state.eager = None
            state.refresh()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Function):
            return NotImplemented
        return self is other or (self.name == other.name and self._content == other._content)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Function {self.name}>"

    @property
    def _op(self) -> Op:
        return self._function.as_op[0]

    @property
    def _callee(self) -> linking.Callee:
        """What is inlined where another function calls this one."""
        return self._function

    @functools.cached_property
    def _content(self) -> object:
        """A function that a FunctionDef cannot state in full equals only itself."""
        if isinstance(self._callee, GraphFunction) and self._callee.graph.overrides:
            return object()
        try:
            return canonical(self.function_def)
        except errors.UnimplementedError:
            return object()


class _ParsedFunction(Function):
    """Finds the functions that it calls by name at each call, in the context of that call."""

    def __init__(self, outline: Outline) -> None:
        self._name = outline.name
        self._outline = outline
        self._linked: tuple[Mapping[str, Function], GraphFunction] | None = None
        if not any(map(linking.called, outline.nodes)):
            self._link()

    @property
    def function_def(self) -> Any:
        return copy.deepcopy(self._outline.proto)

    @functools.cached_property
    def _op(self) -> Op:
        """Has the FunctionDef's argument names, and needs no callee until it runs."""
        outline = self._outline
        body: Any = _LinkedBody(self)
        return Op(
            self.name,
            outline.inputs,
            outline.outputs,
            kernel=lambda *arrays: body.run(*arrays),
            shape=lambda *operands: body.output_shapes(*operands),
            body=body,
        )

    @property
    def _callee(self) -> linking.Callee:
        return self._outline

    @property
    def _function(self) -> GraphFunction:  # type: ignore[override]
        linked = self._linked
        if linked is None or any(_find(name) != callee for name, callee in linked[0].items()):
            return self._link()
        return linked[1]

    def _link(self) -> GraphFunction:
        used: dict[str, Function] = {}

        def find(name: str) -> linking.Callee | None:
            function = _find(name)
            return None if function is None else used.setdefault(name, function)._callee

        graph, literals = read_function(self._outline, linking.callees(self._outline, find))
        function = _checked(graph, literals)
        self._linked = used, function
        return function


class _LinkedBody:
    """Stands for the `GraphBody` that a parsed function has, given the callees of the moment."""

    def __init__(self, function: _ParsedFunction) -> None:
        self._owner = weakref.proxy(function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner._function.as_op[0].body, name)


def _checked(graph: Graph, literals: Sequence[Tensor]) -> GraphFunction:
    function = GraphFunction(graph, literals, Compiler(None))
    # No signature has matched its arguments, so it always goes through its op, which checks.
    function.is_plain = False
    return function


def _find(name: str) -> Any:
    return current_context()._find_function(name)
