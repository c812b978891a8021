"""`tf.compat.v1.Session`."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.state import switch_context
from keenflow.core.tensor import EagerTensor, Tensor
from keenflow.formats.config import read_config
from keenflow.formats.origins import Resources
from keenflow.saving.graphs.graph import Graph, get_default_graph
from keenflow.saving.graphs.pruning import PrunedFunction, function_of


class Session:
    """Runs parts of a graph, with variables and tables of its own.

    A graph's devices are not used, and `config` only tunes what keenflow decides for itself.
    """

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise NotImplementedError("keenflow's sessions run in this process: no `target`.")
        if not isinstance(graph, Graph | None):
            raise TypeError(f"Argument `graph` must be a tf.Graph, not {type(graph).__name__}.")
        if config is not None:
            read_config(config.SerializeToString())  # It refuses what would change a run.
        self.graph = graph or get_default_graph()
        self._resources: Resources | None = Resources()
        self._functions: dict[Any, PrunedFunction] = {}
        self._entered = contextlib.ExitStack()

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def(add_shapes=True)

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: None = None,
        run_metadata: None = None,
    ) -> Any:
        """The values of the nested `fetches`, as NumPy's. An operation is run and gives None."""
        if options is not None or run_metadata is not None:
            raise NotImplementedError("keenflow's Session.run has no `options` or `run_metadata`.")
        if self._resources is None:
            raise RuntimeError("Attempted to use a closed Session.")
        graph = self.graph
        wanted = list(map(self._element, nest.flatten(fetches, expand_composites=True)))
        feeds = {self._fed(key): value for key, value in (feed_dict or {}).items()}
        key = tuple(feeds), tuple(wanted)
        with switch_context(None):
            if key not in self._functions:
                made = function_of(graph, "run", list(feeds), wanted, resources=self._resources)
                self._functions[key] = made
            results = self._functions[key](*map(_converted, feeds, feeds.values()))
            values = nest.pack_sequence_as(fetches, results, expand_composites=True)
        return nest.map_structure(lambda x: x.numpy() if isinstance(x, EagerTensor) else x, values)

    def _element(self, fetch: Any) -> Any:
        try:
            return self.graph.as_graph_element(fetch)
        except KeyError as error:
            raise ValueError(f"Cannot fetch {fetch!r}: {error.args[0]}") from None

    def _fed(self, key: Any) -> Any:
        try:
            return self.graph.as_graph_element(key, allow_operation=False)
        except (KeyError, ValueError) as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None

    @contextlib.contextmanager
    def as_default(self) -> Iterator["Session"]:
        """Within it, `tensor.eval()` and `operation.run()` use this session."""
        _defaults.stack.append(self)
        try:
            yield self
        finally:
            _defaults.stack.pop()

    def close(self) -> None:
        self._resources = None
        self._functions.clear()

    def __enter__(self) -> "Session":
        self._entered.enter_context(self.graph.as_default())
        return self._entered.enter_context(self.as_default())

    def __exit__(self, *error: Any) -> None:
        self._entered.close()
        self.close()


def _converted(fed: Tensor, value: Any) -> Tensor:
    """NumPy's casts apply, as they do in TensorFlow: float64 data may feed a float32 tensor."""
    dtype = fed._dtype
    is_plain = dtype in dtypes.PLAIN and dtype is not dtypes.string
    tensor = to_tensor(np.asarray(value, dtype._numpy) if is_plain else value, dtype)
    if not shapes.compatible(fed._shape, tensor._shape):
        raise ValueError(
            f"Cannot feed value of shape {tensor.shape} for Tensor {fed.name}, which has shape "  # type: ignore[attr-defined]
            f"{fed.shape}"
        )
    return tensor


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Session] = []


_defaults = _Defaults()


def get_default_session() -> Session | None:
    return _defaults.stack[-1] if _defaults.stack else None
