"""A function as a context's library holds it: a name, flat inputs and outputs, and a body."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import errors
from keenflow.core.dispatch import convert_inputs
from keenflow.core.kernels import name_op
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.function.calls import GraphFunction
from keenflow.function.compiling import Compiler
from keenflow.graph.ir import Graph


class Function:
    """Call it on flat inputs, or give it to `Context.add_function` and run it by name."""

    def __init__(self, graph: Graph, literals: Sequence[Tensor] = ()) -> None:
        """`literals` are the values of the graph's last inputs. Each must be `is_literal`."""
        self._function = GraphFunction(graph, literals, Compiler(None))
        # No signature has matched its arguments, so it always goes through its op, which checks.
        self._function.is_plain = False

    @property
    def name(self) -> str:
        return self._function.graph.name

    @property
    def _op(self) -> Op:
        return self._function.as_op[0]

    def __call__(self, *inputs: Any) -> list[Tensor]:
        tensors = convert_inputs(self._op, inputs)
        try:
            self._op.output_dtypes(tuple([tensor._dtype for tensor in tensors]), {})
        except errors.OpError as error:
            raise name_op(error, self._op) from None
        return self._function(tensors)

    def __repr__(self) -> str:
        return f"<Function {self.name}>"
