"""Closures that run a small eager op with as little Python as possible.

Each handles eager tensors of an allowed dtype whose kernel succeeds. Everything else, errors
included, is handed to the general path in `dispatch`, with which they must agree.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from numpy import asarray, ndarray

from keenflow.core import dtypes, errors
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor, TensorLike


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


class _ResultDtypes(dict[DType, DType | None]):
    """The result's dtype for each dtype of the free inputs; None if the op rejects that one."""

    def __init__(
        self, op: Op, arity: int, constants: tuple[EagerTensor, ...], attrs: Mapping[str, Any]
    ) -> None:
        self._infer = lambda dtype: op.output_dtypes(
            (dtype,) * arity + tuple(constant._dtype for constant in constants), attrs
        )

    def __missing__(self, dtype: DType) -> DType | None:
        try:
            self[dtype] = self._infer(dtype)[0]
        except errors.OpError:
            self[dtype] = None
        return self[dtype]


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
    result_dtypes = _ResultDtypes(op, 1, constants, attrs)

    def call(x: Any, name: str | None = None) -> Any:
        state = local.state
        if type(x) is EagerTensor and state.context is None:
            dtype = result_dtypes[x._dtype]
            if dtype is not None:
                try:
                    value = state.run(kernel, x._value)
                except Exception:
                    value = None
                if value is not None:
                    out = EagerTensor()
                    out._value = value if type(value) is ndarray else asarray(value, dtype._numpy)
                    out._dtype = dtype
                    out._node = None
                    if x._node is not None and state.watcher is not None:
                        state.watcher.record_one(op, (x, *constants), attrs, out)
                    return out
        return op(x, *constants, **attrs)

    return call


def binary(op: Op, *, operator: bool = False, **given: Any) -> Binary:
    """`op` as a function of two inputs of one dtype.

    A plain second argument takes the dtype of the first. For an `operator`, a plain value on
    either side must take the dtype of the tensor on the other.
    """
    attrs = op.complete(given)
    kernel = _bind(op, (), attrs)
    result_dtypes = _ResultDtypes(op, 2, (), attrs)

    def call(x: Any, y: Any, name: str | None = None) -> Any:
        if type(x) is not EagerTensor:
            if isinstance(x, TensorLike):
                x = x._as_tensor()
            elif operator and isinstance(y, TensorLike):
                x = _operand(x, y._dtype, operator)
            else:
                x = to_tensor(x)
            if type(x) is not EagerTensor:
                return op(x, _operand(y, x._dtype, operator), **attrs)
        if type(y) is not EagerTensor:
            y = _operand(y, x._dtype, operator)
            if type(y) is not EagerTensor:
                return op(x, y, **attrs)
        state = local.state
        if x._dtype is y._dtype and state.context is None:
            dtype = result_dtypes[x._dtype]
            if dtype is not None:
                try:
                    value = state.run(kernel, x._value, y._value)
                except Exception:
                    value = None
                if value is not None:
                    out = EagerTensor()
                    out._value = value if type(value) is ndarray else asarray(value, dtype._numpy)
                    out._dtype = dtype
                    out._node = None
                    if state.watcher is not None and (x._node is not None or y._node is not None):
                        state.watcher.record_one(op, (x, y), attrs, out)
                    return out
        return op(x, y, **attrs)

    return call


def reflected(call: Binary) -> Callable[[Any, Any], Tensor]:
    """The `__radd__` that goes with an `__add__`."""
    return lambda y, x: call(x, y)


_SCALARS_KEPT = 256
_scalars: dict[DType, dict[float, Tensor]] = {dtype: {} for dtype in dtypes.INEXACT}


def _operand(value: Any, dtype: DType, operator: bool) -> Tensor:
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
    return to_tensor(value, dtype) if operator else to_tensor(value, hint=dtype)
