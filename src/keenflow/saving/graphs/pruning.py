"""Functions that are parts of a graph: `wrap_function` and `prune`."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.graph_reader import PLACEHOLDERS
from keenflow.formats.nodes import Reference
from keenflow.formats.origins import Resources
from keenflow.saving.graphs.elements import Operation
from keenflow.saving.graphs.graph import Graph, placeholder
from keenflow.saving.loading.functions import LoadedFunction, Parameters, SavedSignature, packed


class PrunedFunction(LoadedFunction):
    """Computes `fetches` from `feeds`, and returns them in the structure of `results`."""

    def __init__(
        self,
        graph: Graph,
        signature: SavedSignature,
        feeds: Sequence[Reference],
        fetches: Sequence[Reference],
        results: Any,
        targets: Sequence[str] = (),
        outputs: Callable[[], Any] | None = None,
        resources: Resources | None = None,
    ) -> None:
        nodes, state = graph._nodes, resources or graph._resources

        def body(inputs: list[Tensor]) -> Any:
            fed = dict(zip(feeds, inputs, strict=True))
            return packed(results, nodes.read(fed, fetches, targets, state))

        super().__init__(signature, body, outputs)
        self._graph = graph
        self._feeds = feeds
        self._fetches = fetches

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def inputs(self) -> list[Tensor]:
        return list(map(self._graph._tensor, self._feeds))

    @property
    def outputs(self) -> list[Tensor]:
        return list(map(self._graph._tensor, self._fetches))

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> "PrunedFunction":
        """Another function of this one's graph. See `tf.compat.v1.wrap_function`."""
        return prune(self._graph, feeds, fetches, name, input_signature)


def prune(
    graph: Graph, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
) -> PrunedFunction:
    """A function from the flat `feeds` to the nested `fetches`, which are tensors or their names.

    A fetch may be an operation, which is run and gives None.
    """
    if input_signature is not None:
        raise NotImplementedError("keenflow's prune has no `input_signature`.")
    fed = [graph.as_graph_element(x) for x in nest.flatten(feeds, expand_composites=True)]
    if any(isinstance(x, Operation) for x in fed):
        raise ValueError(f"All feeds must be tensors, but they are {fed}.")
    function = function_of(graph, name or "pruned", fed, fetches)
    needed = graph._nodes.block(function._fetches, [], function._feeds)[0]
    if unfed := [x.name for x in needed if x.op in PLACEHOLDERS - {"PlaceholderWithDefault"}]:
        raise ValueError(f"The fetches depend on the placeholders {unfed}, which are not fed.")
    return function


def function_of(
    graph: Graph,
    name: str,
    fed: Sequence[Any],
    fetches: Any,
    targets: Sequence[str] = (),
    resources: Resources | None = None,
) -> PrunedFunction:
    names = [x._reference.source if not x.value_index else x.name for x in fed]
    specs = list(map(TensorSpec.from_tensor, fed, names))
    leaves = nest.flatten(fetches, expand_composites=True)
    elements = [x if x is None else graph.as_graph_element(x) for x in leaves]
    tensors = [x if isinstance(x, Tensor) else None for x in elements]
    return PrunedFunction(
        graph,
        SavedSignature(name, Parameters(names), specs, {}),
        [x._reference for x in fed],
        [x._reference for x in elements if isinstance(x, Tensor)],  # type: ignore[attr-defined]
        nest.pack_sequence_as(fetches, tensors, expand_composites=True),
        [*targets, *[x.name for x in elements if isinstance(x, Operation)]],
        resources=resources,
    )


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> PrunedFunction:
    """Calls `fn` once, in a new graph, with a placeholder for each `TensorSpec` of `signature`.

    As in a version 1 graph, only what the results depend on is run. The result's
    `prune(feeds, fetches)` makes a function of any other part of that graph.
    """
    graph = Graph()
    fed: list[Tensor] = []
    graph._builder.last_effect = []

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec):
            return leaf
        fed.append(placeholder(leaf.dtype, leaf.shape, leaf.name or f"args_{len(fed)}"))
        return fed[-1]

    def as_fetch(leaf: Any) -> Any:
        return leaf if leaf is None or isinstance(leaf, Operation) else to_tensor(leaf)

    with graph.as_default():
        returned = fn(*nest.map_structure(stand_in, list(signature), expand_composites=True))
        fetches = nest.map_structure(as_fetch, returned, expand_composites=True)
    return function_of(graph, name or "wrapped_function", fed, fetches)
