"""The context in which ops that Python calls become nodes of a `tf.Graph`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import dispatch, dtypes
from keenflow.core.op import Effect, Op
from keenflow.core.state import switch_context
from keenflow.core.tensor import EagerTensor, Tensor
from keenflow.formats import messages
from keenflow.formats.attr_values import attr_map
from keenflow.formats.graph_reader import Built
from keenflow.formats.graph_writer import check_listed
from keenflow.formats.nodes import FLAT, GRADIENT_NOTE, Node, Reference
from keenflow.formats.reading import Handler
from keenflow.formats.tensors import tensor_proto
from keenflow.graph import ir
from keenflow.graph.inference import describe_array, infer
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor, out_of_scope
from keenflow.graph.tracing import Tracer
from keenflow.ops.resource import VarHandleOp

if TYPE_CHECKING:
    from keenflow.saving.graphs.graph import Graph


class Builder(Tracer):
    """In a function's graph, effects keep their order, and `last_effect` names the latest."""

    def __init__(self, owner: "Graph") -> None:
        super().__init__("graph")
        self.last_effect: list[str] | None = None
        self.references: dict[Value, Reference] = {}
        self._owner = owner
        self._constants: dict[int, tuple[Tensor, Reference]] = {}

    def unique_name(self, name: str) -> str:
        return self._owner.unique_name(name)

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
        if Effect.WRITE in op.effects and self.last_effect is None:
            raise NotImplementedError(
                f"keenflow's sessions run models, and do not update variables ({op.name}). Use "
                "tf.function to train."
            )
        references = list(map(self.reference_to, inputs))
        values = [self._owner._value_of(x) for x in references]
        outputs = infer(op, values, attrs)

        def write() -> Mapping[str, Any]:
            check_listed("The graph", ir.Node(op, values, attrs, outputs))
            return attr_map(op.attr_kinds, op.all_attrs([x.dtype for x in values], attrs))

        after = self.last_effect if op.effects else None
        name = self._add(
            op.name,
            references,
            after or (),
            lambda site, *given: dispatch.execute(op, given, attrs),
            write,
            outputs,
        )
        if after is not None:
            self.last_effect = [name]
        return [self._owner._tensor(self.references[value]) for value in outputs]

    def reference_to(self, tensor: Tensor) -> Reference:
        if getattr(tensor, "_owner", None) is self._owner:
            return tensor._reference  # type: ignore[attr-defined]
        if isinstance(tensor, TracedTensor) and tensor._ir in self.references:
            return self.references[tensor._ir]
        if not isinstance(tensor, EagerTensor):
            raise out_of_scope(tensor)
        if id(tensor) not in self._constants:
            self._constants[id(tensor)] = tensor, self._constant(tensor)
        return self._constants[id(tensor)][1]

    def value_of(self, tensor: Tensor) -> Value:
        return self._owner._value_of(self.reference_to(tensor))

    def _constant(self, tensor: EagerTensor) -> Reference:
        array, dtype = tensor._value, tensor._dtype
        variables = [x for x in self.variables_read.values() if x.handle is tensor]

        def read(site: Any) -> list[Tensor]:
            return [variable._accessed().handle for variable in variables] or [tensor]

        def write() -> Mapping[str, Any]:
            for x in variables:
                stated = {"dtype": x.dtype, "shape": x._shape, "shared_name": x._name}
                return attr_map(VarHandleOp.attr_kinds, stated)
            value = messages.AttrValue(tensor=tensor_proto(array, dtype))
            return attr_map({"dtype": "type"}, {"dtype": dtype}) | {"value": value}

        name = "VarHandleOp" if dtype is dtypes.resource else "Const"
        return Reference(
            self._add(name, [], (), read, write, [describe_array(array, dtype)]), FLAT, 0
        )

    def _add(
        self,
        op: str,
        inputs: Sequence[Reference],
        after: Sequence[str],
        read: Callable[..., Any],
        write: Callable[[], Any],
        outputs: Sequence[Value],
    ) -> str:
        name = self._owner.unique_name(op)
        origin = Built(Handler(read, ["output"], False), write)
        self._owner._nodes.add(Node(name, op, inputs, after, {}, "", origin))
        self._owner._values[name] = outputs
        self.references.update({x: Reference(name, FLAT, i) for i, x in enumerate(outputs)})
        return name

    def keep_override(self, name: str, backward: Any, inputs: Any, outputs: Any) -> None:
        """A tape that reaches such a node raises an error, and does not take the plain gradient."""
        for output in outputs:
            node: Any = self._owner._nodes[self.reference_to(output).source]
            node.attr[GRADIENT_NOTE] = messages.AttrValue(s=name.encode())

    def evaluate(self, tensor: Tensor) -> Tensor:
        reference, owner = self.reference_to(tensor), self._owner
        with switch_context(None):
            return owner._nodes.read({}, [reference], [], owner._resources)[0]
