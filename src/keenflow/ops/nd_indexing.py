"""Picks and changes the slices of a tensor at lists of coordinates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    batching,
    broadcasting,
    comparison,
    creation,
    indices,
    joining,
    place_lowerings,
    places,
)
from keenflow.ops.cast import cast
from keenflow.ops.indexed_slices import IndexedSlices
from keenflow.ops.indices import Gradients, followed, int_attribute
from keenflow.ops.measures import shape as shape_of
from keenflow.ops.movement import broadcast_to
from keenflow.ops.ranges import range as range_of
from keenflow.ops.variable import Variable

__all__ = [
    "gather_nd",
    "scatter_nd",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
]

POLICY = {"bad_indices_policy": ""}
_COORDINATE_DTYPES = places.INDEX_DTYPES | {dtypes.uint16}
# Up to here, one call that does everything is quicker than several vectorised ones.
_FEW_COORDINATES = 4096


def picked_shape(whole: Shape, chosen: Shape) -> Shape:
    """The shape of the slices of `whole` at coordinates of shape `chosen`."""
    if chosen == () or whole == ():
        raise invalid(f"The tensor {show(whole)} and the indices {show(chosen)} cannot be scalars")
    if whole is None or chosen is None or chosen[-1] is None:
        return None
    if chosen[-1] > len(whole):
        raise invalid(f"Indices of shape {show(chosen)} name more axes than {show(whole)} has")
    return (*chosen[:-1], *whole[int(chosen[-1]) :])


def check_updates(whole: Shape, chosen: Shape, updates: Shape) -> None:
    expected = picked_shape(whole, chosen)
    if not shapes.compatible(expected, updates):
        raise invalid(
            f"The updates have shape {show(updates)}, but indices of shape {show(chosen)} into "
            f"{show(whole)} need {show(expected)}"
        )


def _rows(whole: tuple[int, ...], chosen: Array, policy: str) -> tuple[Array, Array | None]:
    """The row number of each good coordinate, and a mask of those if the policy let some pass."""
    if policy not in places.IGNORES:
        raise invalid(f"bad_indices_policy must be one of {list(places.IGNORES)}, not {policy!r}")
    points = places.as_matrix(chosen, chosen.ndim - 1)
    if 0 < points.size <= _FEW_COORDINATES:
        try:
            return np.asarray(np.ravel_multi_index(points.T, whole[: points.shape[1]])), None
        except ValueError:
            pass  # Some coordinate is bad.
    rows, good = np.zeros(len(points), np.intp), None
    for axis, column in enumerate(points.T):
        column = column.astype(np.intp)
        if column.size and column.view(np.uintp).max() >= whole[axis]:
            fits = column.view(np.uintp) < whole[axis]
            good = fits if good is None else good & fits
        if axis:
            rows *= whole[axis]
            rows += column
        else:
            rows = column
    if good is None:
        return rows, None
    if places.IGNORES[policy]:
        return rows[good], good
    worst = good.argmin()
    place = show(np.unravel_index(worst, chosen.shape[:-1])) if chosen.ndim > 1 else ""
    point = show(points[worst].tolist())
    raise invalid(f"indices{place} = {point} does not index into shape {show(whole)}")


def checked_rows(
    whole: tuple[int, ...], chosen: Array, updates: Array, policy: str
) -> tuple[Array, Array]:
    """A scatter, as row numbers and a matrix of updates."""
    check_updates(whole, chosen.shape, updates.shape)
    rows, good = _rows(whole, chosen, policy)
    matrix = places.as_matrix(updates, chosen.ndim - 1)
    return rows, matrix if good is None else matrix[good]


def with_row_numbers(chosen: Tensor, leading: int) -> Tensor:
    """The coordinates, each preceded by its own place along the first `leading` axes."""
    sizes, columns = shape_of(chosen), []
    column = batching.joined(sizes[:-1], [1])
    for axis in range(leading):
        numbers = cast(range_of(sizes[axis]), chosen._dtype)
        ones = creation.ones_like(sizes[axis + 1 :])
        columns.append(broadcast_to(batching.reshaped(numbers, [sizes[axis]], ones), column))
    return joining.concat([*columns, chosen], -1)


def _batch_rule(position: int) -> batching.Rule:
    """For an op whose input at `position` holds coordinates: the row is one more of them."""

    def rule(batch: batching.Batch) -> Any:
        inputs = [batch.stacked(each) for each in range(len(batch.inputs))]
        inputs[position] = with_row_numbers(inputs[position], 1)
        return batch.run(*inputs)

    return rule


# GatherNd and ScatterNd


def gather_points(params: Array, chosen: Array, bad_indices_policy: str = "") -> Array:
    sizes = picked_shape(params.shape, chosen.shape) or ()
    indices.check_room(sizes, params.itemsize)
    rows, good = _rows(params.shape, chosen, bad_indices_policy)
    picked = places.as_matrix(params, chosen.shape[-1]).take(rows, 0)
    if good is not None:
        found, picked = picked, indices.zeros((len(good), picked.shape[1]), params.dtype)
        picked[good] = found
    return picked.reshape(sizes)


def scattered_back(upstream: Tensor, chosen: Tensor, sizes: Any, **policy: str) -> Any:
    """The gradient of picking slices at `chosen` from a tensor of shape `sizes`."""
    sizes = indices.as_tensor(sizes)
    may_be_bad = places.IGNORES.get(policy.get("bad_indices_policy", ""))
    if chosen._shape is not None and chosen._shape[1:] == (1,) and not may_be_bad:
        return IndexedSlices(upstream, chosen[:, 0], cast(sizes, chosen._dtype))
    if chosen._dtype not in dtypes.INDICES:
        chosen = cast(chosen, dtypes.int32)
    return ScatterNd(chosen, upstream, cast(sizes, chosen._dtype), **policy)


def _gather_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    sizes = broadcasting.input_shape(forward, 0)
    return [scattered_back(upstream, forward.inputs[1], sizes, **forward.attrs), None]


def _batch_gather(batch: batching.Batch) -> Any:
    return _batch_rule(1)(batch) if batch.batched[0] else batch.run(*batch.inputs)


GatherNd: Op = Op(
    "GatherNd",
    "params: Tparams, indices: Tindices",
    "output: Tparams",
    types={"Tparams": dtypes.PLAIN, "Tindices": places.INDEX_DTYPES},
    attrs=POLICY,
    kernel=gather_points,
    shape=lambda params, chosen, **_: picked_shape(params.shape, chosen.shape),
    partial=followed(gather_points),
    lower=place_lowerings.gather_points,
    saves="indices",
    gradient=_gather_gradient,
    tangent=lambda forward, tangent, _: GatherNd(tangent, forward.inputs[1], **forward.attrs),
    batch=_batch_gather,
)


@overloaded
def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: Any = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The slices of `params` at the coordinates along the last axis of `indices`.

    The first `batch_dims` axes of the two are paired.
    """
    chosen, leading = to_tensor(indices), int_attribute(batch_dims, "batch_dims")
    if isinstance(params, Variable) and not leading and not bad_indices_policy:
        return params.gather_nd(chosen)
    params = to_tensor(params)
    if leading:
        ranks = [len(x._shape) for x in (params, chosen) if x._shape is not None]
        if not 0 < leading < min(ranks, default=math.inf):
            raise ValueError(f"`batch_dims` = {leading} must be from 0 to below the ranks {ranks}")
        params.shape[:leading].assert_is_compatible_with(chosen.shape[:leading])
        chosen = with_row_numbers(chosen, leading)
    return GatherNd(params, chosen, bad_indices_policy=bad_indices_policy)


def _scatter(chosen: Array, updates: Array, shape: Array, bad_indices_policy: str) -> Array:
    if shape.ndim != 1:
        raise ValueError
    sizes = tuple(shape.tolist())
    indices.check_room(sizes, updates.itemsize)
    if not chosen.size and not updates.size:
        return indices.zeros(sizes, updates.dtype)
    rows, matrix = checked_rows(sizes, chosen, updates, bad_indices_policy)
    if updates.dtype.hasobject:
        totals = indices.zeros(
            (math.prod(sizes[: chosen.shape[-1]]), matrix.shape[1]), matrix.dtype
        )
        places.combine_at(np.add, totals, rows, matrix)
        return totals.reshape(sizes)
    return places.summed_at(math.prod(sizes[: chosen.shape[-1]]), rows, matrix).reshape(sizes)


def _lower_scatter(
    m: Builder, chosen: Term, updates: Term, shape: Term, bad_indices_policy: str
) -> Term:
    zeros = m.broadcast(m.literal(0, updates.dtype), m.ints(shape))
    return place_lowerings.scatter_points(m, np.add, zeros, chosen, updates, bad_indices_policy)


def _updated_shape(whole: Shape, chosen: Operand, updates: Operand) -> Shape:
    if not (0 in (chosen.shape or ()) and 0 in (updates.shape or ())):
        check_updates(whole, chosen.shape, updates.shape)
    return whole


def _batch_scatter(batch: batching.Batch) -> Any:
    shape = batch.shared(2)
    sizes = batching.joined([batch.size], shape, dtype=shape._dtype)
    return batch.run(with_row_numbers(batch.stacked(0), 1), batch.stacked(1), sizes)


ScatterNd: Op = Op(
    "ScatterNd",
    "indices: Tindices, updates: T, shape: Tindices",
    "output: T",
    types={"T": dtypes.PLAIN, "Tindices": places.INDEX_DTYPES},
    attrs=POLICY,
    kernel=_scatter,
    lower=_lower_scatter,
    shape=lambda chosen, updates, shape, **_: _updated_shape(
        indices.as_shape(indices.vector(shape, "shape")), chosen, updates
    ),
    saves="indices",
    gradient=lambda forward, upstream, needs: [
        None,
        GatherNd(upstream, forward.inputs[0], **forward.attrs),
        None,
    ],
    batch=_batch_scatter,
)


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates `indices`."""
    chosen = to_tensor(indices, hint=shape._dtype if isinstance(shape, Tensor) else None)
    return ScatterNd(chosen, updates, shape, bad_indices_policy=bad_indices_policy)


# The scatters into a copy of a tensor


def _tensor_scatter(name: str, combine: places.Combiner, kinds: Any, **rules: Any) -> Op:
    def kernel(tensor: Array, chosen: Array, updates: Array, bad_indices_policy: str) -> Array:
        if not chosen.size and not updates.size:
            return tensor
        rows, matrix = checked_rows(tensor.shape, chosen, updates, bad_indices_policy)
        result = tensor.copy()
        places.combine_at(combine, places.as_matrix(result, chosen.shape[-1]), rows, matrix)
        return result

    def lower(m: Builder, x: Term, chosen: Term, updates: Term, bad_indices_policy: str) -> Term:
        return place_lowerings.scatter_points(m, combine, x, chosen, updates, bad_indices_policy)

    return Op(
        name,
        "tensor: T, indices: Tindices, updates: T",
        "output: T",
        types={"T": kinds, "Tindices": _COORDINATE_DTYPES},
        attrs=POLICY,
        kernel=kernel,
        shape=lambda tensor, chosen, updates, **_: _updated_shape(tensor.shape, chosen, updates),
        lower=lower,
        batch=_batch_rule(1),
        **{"saves": "indices", **rules},
    )


def _at_updates(forward: Forward, x: Tensor) -> Tensor:
    chosen = forward.inputs[1]
    if chosen._dtype is dtypes.uint16:
        chosen = cast(chosen, dtypes.int32)
    return GatherNd(x, chosen, **forward.attrs)


def _update_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    picked = _at_updates(forward, upstream)
    if not needs[0]:
        return [None, None, picked]
    zeros = creation.zeros_like(picked)
    return [TensorScatterUpdate(upstream, forward.inputs[1], zeros, **forward.attrs), None, picked]


def _extreme_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    """The values that tie for a place share its gradient."""
    (tensor, chosen, updates), out, dtype = forward.inputs, forward.output, upstream._dtype
    kept = cast(comparison.equal(tensor, out), dtype)
    taken = cast(comparison.equal(updates, _at_updates(forward, out)), dtype)
    share = upstream / TensorScatterAdd(kept, chosen, taken, **forward.attrs)
    return [share * kept, None, _at_updates(forward, share) * taken]


_EXTREME = {"saves": "tensor indices updates out", "gradient": _extreme_gradient}
_ORDERED = dtypes.REALS | {dtypes.bool}

TensorScatterUpdate: Op = _tensor_scatter(
    "TensorScatterUpdate", None, dtypes.PLAIN, gradient=_update_gradient
)
TensorScatterAdd: Op = _tensor_scatter(
    "TensorScatterAdd",
    np.add,
    dtypes.NUMBERS | {dtypes.bool},
    gradient=lambda forward, upstream, needs: [upstream, None, _at_updates(forward, upstream)],
)
TensorScatterSub = _tensor_scatter(
    "TensorScatterSub",
    np.subtract,
    dtypes.NUMBERS,
    gradient=lambda forward, upstream, needs: [upstream, None, -_at_updates(forward, upstream)],
)
TensorScatterMax = _tensor_scatter("TensorScatterMax", np.maximum, _ORDERED, **_EXTREME)
TensorScatterMin = _tensor_scatter("TensorScatterMin", np.minimum, _ORDERED, **_EXTREME)


def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Tensor:
    """`tensor` with `updates` at the coordinates `indices`. Of two for one place, the last wins."""
    return TensorScatterUpdate(tensor, indices, updates)


def _combining(op: Op, name: str, verb: str) -> Any:
    def scatter(
        tensor: Any,
        indices: Any,
        updates: Any,
        bad_indices_policy: str = "",
        name: str | None = None,
    ) -> Tensor:
        return op(tensor, indices, updates, bad_indices_policy=bad_indices_policy)

    scatter.__name__ = scatter.__qualname__ = f"tensor_scatter_nd_{name}"
    scatter.__doc__ = f"`tensor`, {verb} `updates` at the coordinates `indices`."
    return scatter


tensor_scatter_nd_add = _combining(TensorScatterAdd, "add", "plus")
tensor_scatter_nd_sub = _combining(TensorScatterSub, "sub", "minus")
tensor_scatter_nd_max = _combining(TensorScatterMax, "max", "raised to any greater")
tensor_scatter_nd_min = _combining(TensorScatterMin, "min", "lowered to any lesser")
