"""The ops that read or write a part of a variable, at a cost in proportion to that part.

A read copies its part, so it leaves the variable's array unshared and the next write in place.
A write checks everything before it changes anything.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import REQUIRED, Effect, Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, gathering, nd_indexing, place_lowerings, places, slice_ops
from keenflow.ops.accumulate import truncated_quotient
from keenflow.ops.indices import Gradients
from keenflow.ops.resource import of_dtype, storage_of, variable_of

# Reads

VariableShape = Op(
    "VariableShape",
    "input: resource",
    "output: out_type",
    types={"out_type": dtypes.INDICES},
    attrs={"out_type": dtypes.int32},
    effects=Effect.READ,
    kernel=lambda handle, out_type: variable_of(handle).current_shape(),
    shape=lambda handle, out_type: (None if handle.held is None else len(handle.held),),
    gradient=not_differentiable,
)


def _stay_in_place(handle: Array) -> None:
    """Every variable is updated in place already, unless a snapshot shares its array."""
    variable_of(handle)


DisableCopyOnRead = Op(
    "DisableCopyOnRead",
    "resource: resource",
    "",
    effects=Effect.READ,
    kernel=_stay_in_place,
    shape=lambda handle: (),
    gradient=not_differentiable,
)


def _sizes(handle: Any) -> batching.Sizes:
    return handle._held if shapes.is_known(handle._held) else VariableShape(handle)


def _read_op(name: str, pick: Callable[..., Array], attrs: dict[str, Any], **rules: Any) -> Op:
    def kernel(handle: Array, chosen: Array, dtype: DType, **given: Any) -> Array:
        storage = storage_of(handle, dtype._numpy)
        with storage.lock:
            return pick(storage.current(), chosen, **given)

    return Op(
        name,
        "resource: resource, indices: Tindices",
        "output: dtype",
        types={"dtype": dtypes.PLAIN, "Tindices": places.INDEX_DTYPES},
        attrs={"dtype": REQUIRED, **attrs},
        effects=Effect.READ,
        kernel=kernel,
        saves="resource indices",
        **rules,
    )


def _first_free_axis(batch_dims: int, chosen: Shape) -> int:
    return gathering.batch_rank(batch_dims, len(chosen or ())) if batch_dims else 0


def _gather(table: Array, chosen: Array, batch_dims: int, validate_indices: bool) -> Any:
    if not batch_dims:
        return gathering.gather_rows(table, chosen)
    axis = _first_free_axis(batch_dims, chosen.shape)
    return gathering.GatherV2.kernel(table, chosen, np.array(axis), batch_dims=axis)


def _gather_shape(handle: Operand, chosen: Operand, batch_dims: int, **_: Any) -> Shape:
    if handle.held == ():
        raise invalid("A scalar variable has no rows to gather")
    if handle.held is None or chosen.shape is None:
        return None
    axis = _first_free_axis(batch_dims, chosen.shape)
    return gathering.gathered(handle.held, chosen.shape, axis, axis)


def _lower_gather(
    m: Builder, handle: Term, chosen: Term, dtype: DType, batch_dims: int, validate_indices: bool
) -> Term:
    axis = _first_free_axis(batch_dims, chosen.shape)
    table = of_dtype(m.read_in_part(handle), dtype)
    if axis >= len(table.shape):
        raise NotLowered
    return place_lowerings.gather(m, table, chosen, axis, axis)


def _axis_of(forward: Forward) -> int:
    return _first_free_axis(forward.attrs["batch_dims"], forward.inputs[1]._shape)


def _gather_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    (handle, chosen), axis = forward.inputs, _axis_of(forward)
    return [gathering.put_back(upstream, _sizes(handle), chosen, axis, axis), None]


def _batch_gather(batch: batching.Batch) -> Any:
    if batch.attrs.get("batch_dims"):
        raise batching.NotBatched
    return batch.run(batch.shared(0), batch.inputs[1])


ResourceGather = _read_op(
    "ResourceGather",
    _gather,
    {"batch_dims": 0, "validate_indices": True},
    shape=_gather_shape,
    lower=_lower_gather,
    gradient=_gather_gradient,
    tangent=lambda forward, tangent, _: gathering.gather(
        tangent, forward.inputs[1], batch_dims=_axis_of(forward)
    ),
    batch=_batch_gather,
)
ResourceGatherNd = _read_op(
    "ResourceGatherNd",
    nd_indexing.gather_points,
    {},
    shape=lambda handle, chosen, dtype: nd_indexing.picked_shape(handle.held, chosen.shape),
    lower=lambda m, handle, chosen, dtype: place_lowerings.gather_points(
        m, of_dtype(m.read_in_part(handle), dtype), chosen
    ),
    gradient=lambda forward, upstream, needs: [
        nd_indexing.scattered_back(upstream, forward.inputs[1], _sizes(forward.inputs[0])),
        None,
    ],
    tangent=lambda forward, tangent, _: nd_indexing.GatherNd(tangent, forward.inputs[1]),
    batch=_batch_gather,
)


# Writes

_WRITES: dict[str, Any] = {"effects": Effect.READ | Effect.WRITE, "gradient": not_differentiable}


def _row_update_shape(held: Shape, chosen: Shape, updates: Shape) -> Shape:
    if held == ():
        raise invalid("A scalar variable has no rows to update")
    expected = None if held is None or chosen is None else (*chosen, *held[1:])
    if updates != () and not shapes.compatible(expected, updates):
        raise invalid(
            f"The updates must be a scalar or have shape {show(expected)}, not {show(updates)}"
        )
    return expected


def _row_update(name: str, combine: places.Combiner, kinds: frozenset[DType]) -> Op:
    def kernel(handle: Array, chosen: Array, updates: Array) -> None:
        storage, how = storage_of(handle, updates.dtype), combine
        if combine is np.divide and updates.dtype.kind in "iu":
            if not updates.all():
                raise invalid("Integer division by zero")
            how = truncated_quotient
        with storage.lock:
            held = storage.current_shape()
            sizes = _row_update_shape(held, chosen.shape, updates.shape) or ()
            places.check(chosen, held[0], "indices")
            if updates.shape != sizes:
                updates = np.broadcast_to(updates, sizes)
            matrix = places.as_matrix(updates, chosen.ndim)
            places.combine_at(how, places.as_matrix(storage.own(), 1), chosen.ravel(), matrix)

    def shape(handle: Operand, chosen: Operand, updates: Operand) -> tuple[()]:
        _row_update_shape(handle.held, chosen.shape, updates.shape)
        return ()

    def lower(m: Builder, handle: Term, chosen: Term, updates: Term) -> None:
        table = of_dtype(m.read(handle), updates.dtype)
        rows = place_lowerings.checked(m, chosen, table.shape[0])
        m.write(handle, place_lowerings.scatter(m, combine, table, rows, updates))

    return Op(
        f"ResourceScatter{name}",
        "resource: resource, indices: Tindices, updates: dtype",
        "",
        types={"dtype": kinds, "Tindices": dtypes.INDICES},
        kernel=kernel,
        shape=shape,
        lower=None if combine is np.divide else lower,
        **_WRITES,
    )


def _point_update(name: str, combine: places.Combiner, kinds: frozenset[DType]) -> Op:
    def kernel(
        handle: Array, chosen: Array, updates: Array, use_locking: bool, bad_indices_policy: str
    ) -> None:
        storage = storage_of(handle, updates.dtype)
        chosen = chosen[:, None] if chosen.ndim == 1 else chosen
        with storage.lock:
            held = storage.current_shape()
            if chosen.size or updates.size:
                rows, matrix = nd_indexing.checked_rows(held, chosen, updates, bad_indices_policy)
                target = places.as_matrix(storage.own(), chosen.shape[-1])
                places.combine_at(combine, target, rows, matrix)

    def shape(handle: Operand, chosen: Operand, updates: Operand, **_: Any) -> tuple[()]:
        if chosen.shape is not None and len(chosen.shape) != 1:
            nd_indexing.check_updates(handle.held, chosen.shape, updates.shape)
        return ()

    return Op(
        f"ResourceScatterNd{name}",
        "ref: resource, indices: Tindices, updates: T",
        "",
        types={"T": kinds, "Tindices": dtypes.INDICES},
        attrs={"use_locking": True, **nd_indexing.POLICY},
        kernel=kernel,
        shape=shape,
        **_WRITES,
    )


_COMBINERS: dict[str, tuple[places.Combiner, frozenset[DType]]] = {
    "Update": (None, dtypes.PLAIN),
    "Add": (np.add, dtypes.NUMBERS),
    "Sub": (np.subtract, dtypes.NUMBERS),
    "Max": (np.maximum, dtypes.REALS),
    "Min": (np.minimum, dtypes.REALS),
}
_SCALERS = {"Mul": (np.multiply, dtypes.NUMBERS), "Div": (np.divide, dtypes.NUMBERS)}

ROW_UPDATES = {name: _row_update(name, *how) for name, how in {**_COMBINERS, **_SCALERS}.items()}
POINT_UPDATES = {name: _point_update(name, *how) for name, how in _COMBINERS.items()}


# Strided slices


def _fit(part: Shape, value: Shape) -> None:
    """The value broadcasts to the part, and may have more leading axes of size 1."""
    if part is None or value is None:
        return
    padded = (1,) * (len(value) - len(part)) + part
    for size, given in zip(reversed(padded), reversed(value), strict=False):
        if size is not None and given is not None and given not in (1, size):
            raise invalid(f"Cannot assign a value of shape {show(value)} to a slice {show(part)}")


def _assign_slice(handle: Array, *arrays: Array, **masks: int) -> None:
    *bounds, value = arrays
    storage, subscript = storage_of(handle, value.dtype), slice_ops.subscript(bounds, masks)
    with storage.lock:
        target = storage.own()
        _fit(target[subscript].shape, value.shape)
        target[subscript] = value


def _assign_slice_shape(handle: Operand, *operands: Operand, **masks: int) -> tuple[()]:
    _fit(slice_ops.sliced_shape(handle.held, operands[:3], masks), operands[3].shape)
    return ()


ResourceStridedSliceAssign = Op(
    "ResourceStridedSliceAssign",
    "ref: resource, begin: Index, end: Index, strides: Index, value: T",
    "",
    types={"T": dtypes.PLAIN, "Index": dtypes.INDICES},
    attrs=slice_ops.StridedSlice.attrs,
    kernel=_assign_slice,
    shape=_assign_slice_shape,
    **_WRITES,
)
