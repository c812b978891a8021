"""A trace that is never run, in which a library learns the shapes that its code gives."""

from contextlib import AbstractContextManager

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.graph.tracing import Tracer


class FuncGraph(Tracer):
    """Its inputs are placeholders, which may be made at any time."""

    def __init__(self, name: str) -> None:
        outer = local.state.context
        super().__init__(name, outer if isinstance(outer, Tracer) else None)

    def as_default(self) -> AbstractContextManager[None]:
        return switch_context(self)

    def placeholder(self, dtype: DType, shape: Shape, name: str | None) -> Tensor:
        label = f"{self._unique(name or 'Placeholder')}:0"
        return TracedTensor(self.graph, Value(dtype, shape), label)
