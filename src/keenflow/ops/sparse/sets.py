"""`tf.sets`. The last axis of a tensor holds the members of its sets."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, nest
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.entries import PARTS
from keenflow.ops.sparse.tensor import SparseTensor, checked

_MEMBERS = dtypes.SIGNED | {dtypes.uint8, dtypes.uint16, dtypes.string}
_KEEPS = {
    "intersection": np.logical_and,
    "union": np.logical_or,
    "a-b": np.greater,
    "b-a": np.less,
}


def _rank(parts: tuple[Any, ...]) -> Size:
    shape = parts[0].shape
    rank = entries.measure(*parts)[1] if len(parts) > 1 else shape and len(shape)
    if shape == () or rank in (0, 1):
        raise invalid("A tensor of sets must have two axes or more")
    return rank


def _members(parts: tuple[Array, ...], validate: bool) -> tuple[Array, Array, list[int]]:
    """The set that each value is in, the values, and the shape of the array of sets."""
    _rank(parts)
    if len(parts) == 1:
        *outer, width = parts[0].shape
        sets = np.indices(outer).reshape(len(outer), -1).T
        return sets.repeat(width, 0), parts[0].ravel(), outer
    places, values, sizes = parts
    entries.check_bounds(places, sizes)
    if validate:
        entries.check_order(places, entries.keys(places))
    return places[:, :-1], values, sizes[:-1].tolist()


def _distinct_members(sets: Array, values: Array) -> tuple[Array, Array, Array]:
    """The sets and values, in order and without repeats, and which of those each given one is."""
    sorted_values, codes = np.unique(values, return_inverse=True)
    pairs, numbers = entries.distinct(np.column_stack([sets, codes]))
    return pairs[:, :-1], sorted_values[pairs[:, -1]], numbers


def _declare(name: str, first: str, second: str) -> Op:
    cut = first.count(":")

    def kernel(*parts: Array, set_operation: str, validate_indices: bool) -> list[Array]:
        if set_operation not in _KEEPS:
            raise invalid(f"set_operation must be one of {[*_KEEPS]}, not {set_operation!r}")
        a_sets, a_values, outer = _members(parts[:cut], validate_indices)
        b_sets, b_values, b_outer = _members(parts[cut:], validate_indices)
        if outer != b_outer:
            raise invalid(f"The arrays of sets have the shapes {show(outer)} and {show(b_outer)}")
        sets, values, numbers = _distinct_members(
            np.concatenate([a_sets, b_sets]), np.concatenate([a_values, b_values])
        )
        has = [
            np.bincount(own, minlength=len(sets)) > 0 for own in np.split(numbers, [len(a_sets)])
        ]
        kept = _KEEPS[set_operation](*has)
        order = entries.keys(sets[kept])
        columns = np.arange(len(order)) - order.searchsorted(order)
        sizes = [*outer, columns.max(initial=-1) + 1]
        return [np.column_stack([sets[kept], columns]), values[kept], np.array(sizes)]

    return Op(
        f"{name}SetOperation",
        f"{first}, {second}",
        PARTS.format("result_"),
        types={"T": _MEMBERS},
        attrs={"set_operation": Attr("string"), "validate_indices": True},
        kernel=kernel,
        shape=lambda *parts, **_: entries.part_shapes(_rank(parts[:cut]) or _rank(parts[cut:])),
        gradient=not_differentiable,
    )


# By whether each side is sparse.
_OPERATIONS = {
    (False, False): _declare("DenseToDense", "set1: T", "set2: T"),
    (False, True): _declare("DenseToSparse", "set1: T", PARTS.format("set2_")),
    (True, True): _declare("SparseToSparse", PARTS.format("set1_"), PARTS.format("set2_")),
}


def _sizes(*parts: Array, validate_indices: bool) -> Array:
    sets, values, outer = _members(parts, validate_indices)
    counts = indices.zeros(outer, np.dtype(np.int32))
    found = np.bincount(entries.offsets(_distinct_members(sets, values)[0], outer))
    counts.reshape(-1)[: len(found)] = found
    return counts


def _sizes_shape(*parts: Any, validate_indices: bool) -> Shape:
    sizes = indices.flat(parts[2])
    return None if sizes is None else tuple(sizes[:-1])


SetSize = Op(
    "SetSize",
    PARTS.format("set_"),
    "size: int32",
    types={"T": _MEMBERS},
    attrs={"validate_indices": True},
    kernel=_sizes,
    shape=_sizes_shape,
    gradient=not_differentiable,
)


def _operate(a: Any, b: Any, operation: str, validate: bool) -> SparseTensor:
    kinds = isinstance(a, SparseTensor), isinstance(b, SparseTensor)
    if kinds not in _OPERATIONS:
        mirrored = {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
        return _operate(b, a, mirrored, validate)
    a, b = (x if isinstance(x, SparseTensor) else to_tensor(x) for x in (a, b))
    if a.dtype not in _MEMBERS or a.dtype is not b.dtype:
        raise TypeError(f"Cannot combine sets of {a.dtype.name} and of {b.dtype.name}.")
    parts = nest.flatten([a, b], expand_composites=True)
    op = _OPERATIONS[kinds]
    return SparseTensor(*op(*parts, set_operation=operation, validate_indices=bool(validate)))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members that each pair of sets has in common, in order."""
    return _operate(a, b, "intersection", validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The members of either of each pair of sets, in order."""
    return _operate(a, b, "union", validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The members of `a` that `b` lacks, or the reverse."""
    return _operate(a, b, "a-b" if aminusb else "b-a", validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct members of each set of a sparse tensor."""
    sizes: Tensor = SetSize(*checked(a)._components(), validate_indices=bool(validate_indices))
    return sizes
