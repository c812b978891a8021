"""The ops that read and write a variable through its handle."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import REQUIRED, Effect, Op, Operand, not_differentiable
from keenflow.core.resources import Storage
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array


def _storage(handle: Array, dtype: np.dtype[Any]) -> Storage:
    storage: Storage = handle.item()
    if storage.dtype._numpy != dtype:
        used = dtypes.as_dtype(dtype).name
        raise invalid(f"A {storage.dtype.name} variable cannot be used as {used}")
    return storage


def _lower_read(m: Builder, handle: Term, dtype: DType) -> Term:
    value = m.read(handle)
    if value.dtype is not dtype:
        raise NotLowered
    return value


ReadVariableOp = Op(
    "ReadVariableOp",
    "resource: resource",
    "value: dtype",
    types={"dtype": dtypes.PLAIN},
    attrs={"dtype": REQUIRED},
    effects=Effect.READ,
    kernel=lambda handle, dtype: _storage(handle, dtype._numpy).read(),
    shape=lambda handle, dtype: handle.held,
    lower=_lower_read,
    gradient=lambda forward, upstream, needs: [upstream],
)


def _check_fits(held: Shape, value: Shape) -> None:
    if not shapes.compatible(held, value):
        raise invalid(
            f"Cannot update a variable of shape {shapes.show(held)} with a tensor of shape "
            f"{shapes.show(value)}: the shapes must be equal"
        )


def _assign(handle: Array, value: Array, validate_shape: bool) -> None:
    storage = _storage(handle, value.dtype)
    if validate_shape:
        _check_fits(storage.shape, value.shape)
    storage.assign(value)


def _write_shape(handle: Operand, value: Operand, validate_shape: bool = True) -> tuple[()]:
    if validate_shape:
        _check_fits(handle.held, value.shape)
    return ()


AssignVariableOp = Op(
    "AssignVariableOp",
    "resource: resource, value: dtype",
    "",
    types={"dtype": dtypes.PLAIN},
    attrs={"validate_shape": False},
    effects=Effect.WRITE,
    kernel=_assign,
    shape=_write_shape,
    lower=lambda m, handle, value, validate_shape: m.write(handle, value),
    gradient=not_differentiable,
)


def _update_op(name: str, ufunc: np.ufunc, combine: Callable[[Term, Term], Term]) -> Op:
    def lower(m: Builder, handle: Term, value: Term) -> None:
        m.write(handle, combine(_lower_read(m, handle, value.dtype), value))

    return Op(
        name,
        "resource: resource, value: dtype",
        "",
        types={"dtype": dtypes.NUMBERS},
        effects=Effect.READ | Effect.WRITE,
        kernel=lambda handle, value: _storage(handle, value.dtype).update(ufunc, value),
        shape=_write_shape,
        lower=lower,
        gradient=not_differentiable,
    )


AssignAddVariableOp = _update_op("AssignAddVariableOp", np.add, operator.add)
AssignSubVariableOp = _update_op("AssignSubVariableOp", np.subtract, operator.sub)
