"""The functions of `tf.sparse` that convert, reshape and pick from sparse tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes, errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, comparison, creation, joining, measures, piecewise, ranges
from keenflow.ops.arithmetic import floormod
from keenflow.ops.assertions import Assert
from keenflow.ops.cast import cast
from keenflow.ops.gathering import boolean_mask, gather
from keenflow.ops.indices import check_axis, int_attribute, known
from keenflow.ops.nd_indexing import gather_nd
from keenflow.ops.reduce import reduce_all, reduce_max
from keenflow.ops.sparse import layout_ops as ops
from keenflow.ops.sparse.tensor import SparseTensor, checked, shaped


def as_int64(value: Any) -> Tensor:
    return cast(to_tensor(value, hint=dtypes.int64), dtypes.int64)


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The dense tensor. With `validate_indices`, they must be in order and have no repeats."""
    x = checked(sp_input)
    default = creation.zeros((), x.dtype) if default_value is None else default_value
    dense: Tensor = ops.SparseToDense(
        x.indices, x.dense_shape, x.values, default, validate_indices=bool(validate_indices)
    )
    if not shapes.is_known(dense._shape):
        dense.set_shape(x._shape)
    return dense


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero, or not the empty string."""
    x = to_tensor(tensor)
    places = comparison.where(comparison.not_equal(x, creation.zeros((), x._dtype)))
    return shaped((places, gather_nd(x, places), measures.shape(x, dtypes.int64)), x._shape)


def eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    """A matrix with ones on its diagonal."""
    rows = as_int64(num_rows)
    columns = rows if num_columns is None else as_int64(num_columns)
    diagonal = ranges.range(piecewise.minimum(rows, columns))
    ones = creation.ones_like(diagonal, dtype)
    return SparseTensor(joining.stack([diagonal, diagonal], 1), ones, [rows, columns])


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same tensor with its entries in row-major order."""
    x = checked(sp_input)
    return shaped((*ops.SparseReorder(*x._components()), x.dense_shape), x._shape)


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """The same elements in another dense shape, of which one size may be -1."""
    x, wanted = checked(sp_input), as_int64(shape)
    static = None if wanted._known is None else wanted._known.ravel().tolist()
    if static is not None and None not in static and shapes.is_known(x._shape):
        static = ops.inferred_sizes(list(x._shape or ()), static)
    places, sizes = ops.SparseReshape(x.indices, x.dense_shape, wanted)
    result_shape = None if static is None else tuple(None if n == -1 else n for n in static)
    return shaped((places, x.values, sizes), result_shape)


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """With a new axis of size 1, by default the last."""
    x, at = checked(sp_input), -1 if axis is None else axis
    if x._shape is not None and (fixed := known(to_tensor(at))):
        check_axis(fixed[0], len(x._shape) + 1)
        at = fixed[0] % (len(x._shape) + 1)
        static = (*x._shape[:at], 1, *x._shape[at:])
    else:
        at, static = floormod(at, measures.size(x.dense_shape) + 1), None
    column = creation.zeros([measures.shape(x.indices)[0], 1], dtypes.int64)
    places = joining.concat([x.indices[:, :at], column, x.indices[:, at:]], 1)
    sizes = joining.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0)
    return shaped((places, x.values, sizes), static)


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """With its axes in the order `perm`, by default reversed."""
    x = checked(sp_input)
    if perm is None and x._shape is not None:
        perm = list(reversed(range(len(x._shape))))
    order = ranges.range(measures.size(x.dense_shape))[::-1] if perm is None else to_tensor(perm)
    static = None
    if x._shape is not None and (axes := known(order)) is not None:
        if sorted(axes) != list(range(len(x._shape))):
            raise errors.invalid(f"{axes} is not an order of the axes of {shapes.show(x._shape)}")
        static = tuple(x._shape[axis] for axis in axes)
    parts = gather(x.indices, order, axis=1), x.values, gather(x.dense_shape, order)
    return reorder(shaped(parts, static))


def concat(
    axis: int, sp_inputs: Any, expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Joins along `axis`. With `expand_nonconcat_dims`, the other axes grow to their largest."""
    if not isinstance(sp_inputs, list | tuple) or not sp_inputs:
        raise TypeError("`sp_inputs` must be a list of at least one SparseTensor.")
    tensors, axis = [*map(checked, sp_inputs)], int_attribute(axis, "axis")
    if len(tensors) == 1:
        return tensors[0]
    places, values, sizes = zip(*[x._components() for x in tensors], strict=True)
    if expand_nonconcat_dims:
        largest, rank = reduce_max(joining.stack(sizes), 0), measures.size(sizes[0])
        is_joined = comparison.equal(ranges.range(rank), floormod(axis, rank))
        sizes = tuple(comparison.where(is_joined, own, largest) for own in sizes)
    parts = ops.SparseConcat(*places, *values, *sizes, concat_dim=axis)
    if any(x._shape is None for x in tensors):
        return SparseTensor(*parts)
    columns = list(zip(*[x._shape or () for x in tensors], strict=True))
    static = [
        None if None in column else (sum if position == axis % len(columns) else max)(column)
        for position, column in enumerate(columns)
    ]
    return shaped(parts, tuple(static))


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The entries in the box from `start` of `size`, which is cut to the tensor's own."""
    parts = checked(sp_input)._components()
    return SparseTensor(*ops.SparseSlice(*parts, as_int64(start), as_int64(size)))


def split(
    sp_input: Any = None, num_split: Any = None, axis: Any = None, name: str | None = None
) -> list[SparseTensor]:
    """Pieces along `axis`. Where they cannot be equal, the first ones are larger by one."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("`sp_input`, `num_split` and `axis` are all required.")
    count = int_attribute(num_split, "num_split")
    parts = ops.SparseSplit(as_int64(axis), *checked(sp_input)._components(), num_split=count)
    return [SparseTensor(*parts[number::count]) for number in range(count)]


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """Only the entries for which `to_retain` is true."""
    x, mask = checked(sp_input), to_tensor(to_retain)
    mask.shape.assert_is_compatible_with(x.values.shape)
    mask = batching.reshaped(mask, [-1])
    kept = boolean_mask(x.indices, mask), boolean_mask(x.values, mask), x.dense_shape
    return shaped(kept, x._shape)


def fill_empty_rows(
    sp_input: Any, default_value: Any, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """With `default_value` at the start of each empty row; and which rows were empty."""
    x = checked(sp_input)
    default = to_tensor(default_value, x.dtype)
    places, values, was_empty, _ = ops.SparseFillEmptyRows(*x._components(), default)
    return shaped((places, values, x.dense_shape), x._shape), was_empty


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same entries in a shape that is no smaller, or by default in the tightest one."""
    x = checked(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, piecewise.maximum(reduce_max(x.indices, 0) + 1, 0))
    result = SparseTensor(x.indices, x.values, as_int64(new_shape))
    message = "`new_shape` must be at least as large as the tensor's shape along each axis."
    old, new = known(x.dense_shape), known(result.dense_shape)
    if old is None or new is None:
        Assert(reduce_all(x.dense_shape <= result.dense_shape), [message])
    elif any(m > n for m, n in zip(old, new, strict=True)):
        raise ValueError(message)
    return result


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """A mask whose last axis, of `vocab_size`, is true at the ids that each row holds."""
    x = checked(sp_input)
    places = joining.concat([x.indices[:, :-1], as_int64(x.values)[:, None]], 1)
    sizes = joining.concat([x.dense_shape[:-1], as_int64(vocab_size)[None]], 0)
    mask: Tensor = ops.SparseToDense(places, sizes, True, False, validate_indices=False)
    return mask


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """`op` on the values of the sparse arguments, which must all have the same places."""
    found: Sequence[SparseTensor] = [
        x for x in nest.flatten((args, kwargs)) if isinstance(x, SparseTensor)
    ]
    if not found:
        raise ValueError("map_values needs a SparseTensor among its arguments.")
    first = found[0]
    for other in found[1:]:
        same = reduce_all(first.indices == other.indices)
        same &= reduce_all(first.dense_shape == other.dense_shape)
        Assert(same, ["The sparse tensors must have the same indices and dense shape."])
    args, kwargs = nest.map_structure(
        lambda x: x.values if isinstance(x, SparseTensor) else x, (args, kwargs)
    )
    return first.with_values(op(*args, **kwargs))
