"""Closures that run a small eager op with as little Python as possible.

Each handles eager tensors of an allowed dtype whose kernel succeeds. Everything else, errors
included, is handed to the general path in `dispatch`, with which they must agree.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from numpy import asarray, ndarray

from keenflow.core import dtypes, errors, offload
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.offload import LARGE
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor, TensorLike


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def _learn(
    known: dict[DType, DType], op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]
) -> bool:
    """Notes the result's dtype for that of the first input. False if that is no news, or bad."""
    if inputs[0]._dtype in known:
        return False
    try:
        known[inputs[0]._dtype] = op.output_dtypes(tuple([x._dtype for x in inputs]), attrs)[0]
    except errors.OpError:
        return False
    return True


def _bind(op: Op, constants: tuple[EagerTensor, ...], attrs: Mapping[str, Any]) -> Any:
    values = [constant._value for constant in constants]
    if op.specialize is not None:
        return op.specialize(*values, **attrs)
    if values:
        return lambda *arrays: op.kernel(*arrays, *values, **attrs)
    return functools.partial(op.kernel, **attrs) if attrs else op.kernel


def unary(op: Op, *constants: Any, **given: Any) -> Unary:
    """`op` as a function of its first input. `constants` are the other inputs, eager tensors."""
    attrs = op.complete(given)
    kernel = _bind(op, constants, attrs)
    large = offload.for_large(op, attrs, kernel, [constant._value for constant in constants])
    result_dtypes: dict[DType, DType] = {}

    def call(x: Any, name: str | None = None) -> Any:
        state = local.state
        if type(x) is EagerTensor and state.plain:
            out = EagerTensor()
            try:
                out._dtype = result_dtypes[x._dtype]
                if offload.is_watching and x._value.size >= LARGE:
                    out._value = value = state.run(large, x._value)
                else:
                    out._value = value = state.run(kernel, x._value)
            except Exception:
                pass
            else:
                if type(value) is not ndarray:
                    out._value = asarray(value, out._dtype._numpy)
                out._node = None
                if x._node is not None and state.watcher is not None:
                    state.watcher.record_one(op, (x, *constants) if constants else (x,), attrs, out)
                return out
            return otherwise(x)
        return op(x, *constants, **attrs)

    def otherwise(x: Tensor) -> Any:
        is_new = _learn(result_dtypes, op, (x, *constants), attrs)
        return call(x) if is_new else op(x, *constants, **attrs)

    return call


def binary(
    op: Op, *, operator: bool = False, general: Callable[..., Any] | None = None, **given: Any
) -> Binary:
    """`op` as a function of two inputs of one dtype.

    A plain second argument takes the dtype of the first. For an `operator`, a plain value on
    either side must take the dtype of the tensor on the other. `general` serves, in place of `op`,
    whatever leaves the fast path.
    """
    run = general or op
    attrs = op.complete(given)
    kernel = _bind(op, (), attrs)
    large = offload.for_large(op, attrs, kernel)
    result_dtypes: dict[DType, DType] = {}

    def call(x: Any, y: Any, name: str | None = None) -> Any:
        if type(x) is not EagerTensor:
            if isinstance(x, TensorLike):
                x = x._as_tensor()
            elif isinstance(x, CompositeTensor):
                return op(x, y, **attrs)
            elif operator and isinstance(y, TensorLike):
                x = _operand(x, y._dtype, operator)
            else:
                x = to_tensor(x)
            if type(x) is not EagerTensor:
                return run(x, _operand(y, x._dtype, operator), **attrs)
        if type(y) is not EagerTensor:
            y = _operand(y, x._dtype, operator)
            if type(y) is not EagerTensor:
                return run(x, y, **attrs)
        state = local.state
        if x._dtype is y._dtype and state.plain:
            out = EagerTensor()
            try:
                out._dtype = result_dtypes[x._dtype]
                if offload.is_watching and (x._value.size >= LARGE or y._value.size >= LARGE):
                    out._value = value = state.run(large, x._value, y._value)
                else:
                    out._value = value = state.run(kernel, x._value, y._value)
            except Exception:
                pass
            else:
                if type(value) is not ndarray:
                    out._value = asarray(value, out._dtype._numpy)
                out._node = None
                if state.watcher is not None and (x._node is not None or y._node is not None):
                    state.watcher.record_one(op, (x, y), attrs, out)
                return out
            return otherwise(x, y)
        return run(x, y, **attrs)

    def otherwise(x: Tensor, y: Tensor) -> Any:
        return call(x, y) if _learn(result_dtypes, op, (x, y), attrs) else run(x, y, **attrs)

    return call


def reflected(call: Binary) -> Callable[[Any, Any], Tensor]:
    """The `__radd__` that goes with an `__add__`."""
    return lambda y, x: call(x, y)


_SCALARS_KEPT = 256
_scalars: dict[DType, dict[float, Tensor]] = {dtype: {} for dtype in dtypes.INEXACT}


def _operand(value: Any, dtype: DType, operator: bool) -> Any:
    """`value` as a tensor beside one of `dtype`. Programs repeat their numbers, so keep those."""
    if type(value) is float or type(value) is int:
        kept = _scalars.get(dtype)
        # Zero is left out because 0.0 and -0.0 are one key.
        if kept is not None and value:
            tensor = kept.get(value)
            if tensor is None:
                if len(kept) >= _SCALARS_KEPT:
                    kept.clear()
                tensor = kept[value] = to_tensor(value, dtype)
            return tensor
    elif isinstance(value, TensorLike):
        return value._as_tensor()
    elif isinstance(value, CompositeTensor):
        return value
    return to_tensor(value, dtype) if operator else to_tensor(value, hint=dtype)
