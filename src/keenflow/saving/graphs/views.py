"""`ConcreteFunction.graph`."""

from typing import Any

from keenflow.core.tensor import is_literal
from keenflow.function.concrete import ConcreteFunction
from keenflow.graph.tracing import replay
from keenflow.ops.movement import Identity
from keenflow.saving.graphs.graph import Graph, placeholder


class FunctionGraph(Graph):
    """A copy of a trace, with a placeholder for each of its inputs."""

    def __init__(self, concrete: ConcreteFunction) -> None:
        super().__init__()
        function = concrete._function
        self.name = concrete.name
        self.variables = concrete.variables
        self.trainable_variables = concrete.trainable_variables
        self.structured_input_signature = concrete.structured_input_signature
        self._builder.last_effect = []
        with self.as_default():
            self.inputs = list(map(self._placeholder, concrete.inputs))
            count = len(concrete._parameters)
            standing_in = iter(self.inputs[count:])
            captures = [x if is_literal(x) else next(standing_in) for x in function.captures]
            results = replay(function.graph, [*self.inputs[:count], *captures])
            self.outputs = list(map(Identity, results))
        self.structured_outputs = concrete._pack(self.outputs)

    def _placeholder(self, like: Any) -> Any:
        made: Any = placeholder(like.dtype, like.shape, like.name.rpartition(":")[0])
        made._ir.held = like._held
        return made
