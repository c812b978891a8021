"""Ops, functions and attributes as bytes, for a worker."""

import importlib
import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from keenflow.core import errors
from keenflow.core.attributes import REQUIRED
from keenflow.core.op import REGISTRY, Op, all_ops
from keenflow.core.tensor import EagerTensor
from keenflow.function.call_ops import GraphBody
from keenflow.function.compiling import Compiler
from keenflow.graph.ir import Graph
from keenflow.ops.random_streams import Stream
from keenflow.runtime.user_ops import _Rules


def dumps(value: Any, number_of: Callable[[Stream], int]) -> bytes:
    """A random op's stream is sent as a number, since its counter lives in the worker."""
    file = io.BytesIO()
    _Pickler(file, number_of).dump(value)
    return file.getvalue()


def loads(data: bytes, stream_of: Callable[[int], Stream]) -> Any:
    return _Unpickler(io.BytesIO(data), stream_of).load()


def is_users(op: Op) -> bool:
    return isinstance(getattr(op.kernel, "__self__", None), _Rules)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, number_of: Callable[[Stream], int]) -> None:
        super().__init__(file)
        self._number_of = number_of

    def persistent_id(self, value: Any) -> int | None:
        return self._number_of(value) if type(value) is Stream else None

    def reducer_override(self, value: Any) -> Any:
        if value is REQUIRED:
            return _required, ()
        if isinstance(value, Op):
            body: Any = value.body
            if body is not None:
                return _function, (body.graph, body.literals, body.compiler.at_once)
            # The worker cannot look up a user's op or an unlisted one, so those go whole.
            if REGISTRY.get(value.name) is value and not is_users(value):
                return _built_in, (value.name, value.shape.__module__)
        if type(value) is Graph:
            # Custom gradients are for the client's tapes, and hold whatever their code refers to.
            return Graph, (value.name,), vars(value) | {"overrides": {}, "devices": {}}
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, stream_of: Callable[[int], Stream]) -> None:
        super().__init__(file)
        self._stream_of = stream_of

    def persistent_load(self, number: int) -> Stream:
        return self._stream_of(number)


def _required() -> Any:
    return REQUIRED


def _function(graph: Graph, literals: Sequence[EagerTensor], at_once: bool) -> Op:
    return GraphBody(graph, literals, Compiler(at_once)).as_op()


def _built_in(name: str, module: str) -> Op:
    """`module` has the op's shape rule, and often declares it, which saves loading all ops."""
    importlib.import_module(module)
    op = REGISTRY.get(name) or all_ops().get(name)
    if op is None:
        raise errors.NotFoundError(None, None, f"The worker has no op named {name!r}")
    return op
