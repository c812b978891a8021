"""The ops that make, read and write a variable through its handle."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import Attr
from keenflow.core.contexts import running
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import REQUIRED, Effect, Op, Operand, not_differentiable, passed_on
from keenflow.core.resources import Storage, make_handle
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array

# The `shared_name` that makes a private variable each time.
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def variable_of(handle: Array) -> Storage:
    storage = handle.item()
    if not isinstance(storage, Storage):
        raise invalid(f"Expected the handle of a variable, not of a {type(storage).__name__}")
    return storage


def storage_of(handle: Array, dtype: np.dtype[Any]) -> Storage:
    storage = variable_of(handle)
    if storage.dtype._numpy != dtype:
        used = dtypes.as_dtype(dtype).name
        raise invalid(f"A {storage.dtype.name} variable cannot be used as {used}")
    return storage


def _make_variable(
    container: str,
    shared_name: str,
    debug_name: str,
    dtype: DType,
    shape: Shape,
    allowed_devices: tuple[str, ...],
) -> Array:
    if allowed_devices:
        raise errors.UnimplementedError(None, None, "`allowed_devices` is not built")
    storage = Storage(dtype, shape)
    if shared_name != ANONYMOUS:
        named, key = running().device.resources, (Storage, container, shared_name)
        storage = named.setdefault(key, storage)
        if (storage.dtype, storage.shape) != (dtype, shape):
            if storage.peek() is not None:
                raise invalid(
                    f"The variable {shared_name!r} exists as {storage.dtype.name}"
                    f"{shapes.show(storage.shape)}, not {dtype.name}{shapes.show(shape)}"
                )
            storage = named[key] = Storage(dtype, shape)
    return make_handle(storage)._value


VarHandleOp = Op(
    "VarHandleOp",
    "",
    "resource: resource",
    types={"dtype": dtypes.PLAIN},
    attrs={
        "container": "",
        "shared_name": "",
        "debug_name": "",
        "dtype": REQUIRED,
        "shape": Attr("shape"),
        "allowed_devices": Attr("list(string)", ()),
    },
    effects=Effect.READ | Effect.LOCAL,
    kernel=_make_variable,
    shape=lambda **attrs: (),
    holds=lambda shape, **attrs: shape,
    gradient=not_differentiable,
)

VarIsInitializedOp = Op(
    "VarIsInitializedOp",
    "resource: resource",
    "is_initialized: bool",
    effects=Effect.READ,
    kernel=lambda handle: variable_of(handle).peek() is not None,
    shape=lambda handle: (),
    gradient=not_differentiable,
)


def _destroy(handle: Array, ignore_lookup_error: bool) -> None:
    if not handle.item().close() and not ignore_lookup_error:
        raise errors.NotFoundError(None, None, "The resource does not exist")


DestroyResourceOp = Op(
    "DestroyResourceOp",
    "resource: resource",
    "",
    attrs={"ignore_lookup_error": True},
    effects=Effect.WRITE,
    kernel=_destroy,
    shape=lambda handle, ignore_lookup_error: (),
    gradient=not_differentiable,
)


def of_dtype(value: Term, dtype: DType) -> Term:
    """A variable's value. If it has another dtype, the kernel is left to say so."""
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
    kernel=lambda handle, dtype: storage_of(handle, dtype._numpy).read(),
    shape=lambda handle, dtype: handle.held,
    lower=lambda m, handle, dtype: of_dtype(m.read(handle), dtype),
    gradient=passed_on,
)


def _check_fits(held: Shape, value: Shape) -> None:
    if not shapes.compatible(held, value):
        raise invalid(
            f"Cannot update a variable of shape {shapes.show(held)} with a tensor of shape "
            f"{shapes.show(value)}: the shapes must be equal"
        )


def _assign(handle: Array, value: Array, validate_shape: bool) -> None:
    storage = storage_of(handle, value.dtype)
    # Even without `validate_shape`, since compiled code relies on the declared shape.
    _check_fits(storage.shape, value.shape)
    storage.assign(value)


def _write_shape(handle: Operand, value: Operand, validate_shape: bool = True) -> tuple[()]:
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
        m.write(handle, combine(of_dtype(m.read(handle), value.dtype), value))

    return Op(
        name,
        "resource: resource, value: dtype",
        "",
        types={"dtype": dtypes.NUMBERS},
        effects=Effect.READ | Effect.WRITE,
        kernel=lambda handle, value: storage_of(handle, value.dtype).update(ufunc, value),
        shape=_write_shape,
        lower=lower,
        gradient=not_differentiable,
    )


AssignAddVariableOp = _update_op("AssignAddVariableOp", np.add, operator.add)
AssignSubVariableOp = _update_op("AssignSubVariableOp", np.subtract, operator.sub)
