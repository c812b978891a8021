"""One choice of feeds, fetches and targets in a session, as a function that is traced once."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Effect
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor, wrap
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.graph_reader import PLACEHOLDERS
from keenflow.formats.nodes import Reference
from keenflow.formats.origins import Resources
from keenflow.formats.tensors import read_dtype
from keenflow.saving.graphs.typed_graph import TypedGraph
from keenflow.saving.loading.functions import LoadedFunction, Parameters, SavedSignature


class Run:
    """As in TensorFlow's C API, a feed need not have the shape that its placeholder states."""

    def __init__(
        self,
        graph: TypedGraph,
        resources: Resources,
        feeds: Sequence[Reference],
        fetches: Sequence[Reference],
        targets: Sequence[str],
    ) -> None:
        if len(set(feeds)) < len(feeds):
            raise invalid("A tensor is fed more than once")
        if not (fetches or targets):
            raise invalid("A run needs a tensor to fetch or a target")
        self._graph, self._resources = graph, resources
        self._feeds, self._fetches, self._targets = feeds, fetches, targets
        self._dtypes = [read_dtype(graph.output_type(x)) for x in feeds]
        self._stated = [
            graph.shape(x) if graph._nodes[x.source].op in PLACEHOLDERS else None for x in feeds
        ]
        # By the shapes that it was traced for: a function, and whether it writes any state.
        self._traces: dict[tuple[Shape, ...], tuple[LoadedFunction, bool]] = {}

    def __call__(self, values: list[Tensor]) -> Any:
        for feed, dtype, x in zip(self._feeds, self._dtypes, values, strict=True):
            if x._dtype is not dtype:
                name = f"{feed.source}:{feed.member}"
                raise invalid(f"{name} is a {dtype.name} tensor, but is fed {x._dtype.name}")
        key = tuple(map(_traced_shape, self._stated, values))
        function, writes = self._traces.get(key) or self._trace(key)
        if writes:
            # The caller may fill its memory anew, which must not change a variable.
            values = [wrap(x._value.copy(), x._dtype) for x in values]  # type: ignore[attr-defined]
        return function._call(values)

    def _trace(self, key: tuple[Shape, ...]) -> tuple[LoadedFunction, bool]:
        nodes, resources = self._graph._nodes, self._resources
        feeds, fetches, targets = self._feeds, self._fetches, self._targets

        def body(inputs: list[Tensor]) -> list[Tensor]:
            return nodes.read(dict(zip(feeds, inputs, strict=True)), fetches, targets, resources)

        with self._graph.lock:
            if key not in self._traces:
                specs = list(map(TensorSpec, key, self._dtypes))
                function = LoadedFunction(SavedSignature("run", Parameters(), specs, {}), body)
                writes = any(Effect.WRITE in x.op.effects for x in function._function.graph.nodes)
                self._traces[key] = function, writes
            return self._traces[key]


def _traced_shape(stated: Shape, value: Tensor) -> Shape:
    shape = value._shape or ()
    fits = stated is not None and shapes.compatible(stated, shape)
    return stated if fits else (None,) * len(shape)
