"""A dataset's elements: nests of tensors outside a pipeline, and flat rows of arrays inside it.

Unlike `tf.nest`, these nests take a list for a tensor's value, not for a structure.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core import nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, wrap
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec, type_spec_from_value
from keenflow.ops.ragged.spec import RaggedTensorSpec
from keenflow.ops.sparse.tensor import SparseTensorSpec

Row = Sequence[Array]

_SHAPED = TensorSpec, SparseTensorSpec, RaggedTensorSpec


def is_structure(value: Any) -> bool:
    return isinstance(value, tuple | Mapping)


def normalized(element: Any) -> Any:
    """The element with a tensor, a composite or None for each leaf."""
    if is_structure(element):
        return nest.rebuild(element, list(map(normalized, nest.children(element))))
    return element if element is None or isinstance(element, nest.Composite) else to_tensor(element)


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    return nest.map_structure(lambda leaf: None if leaf is None else function(leaf), structure)


def spec_of(element: Any) -> Any:
    return map_leaves(type_spec_from_value, element)


def leaves(structure: Any) -> list[Any]:
    return [leaf for leaf in nest.flatten(structure) if leaf is not None]


def parts(structure: Any) -> list[Any]:
    """An element's tensors, or a spec's `TensorSpec`s, in the order of a row."""
    return [part for part in nest.flatten(structure, True) if part is not None]


def spans(spec: Any) -> tuple[range, ...]:
    """The places in a row of each leaf's arrays."""
    ends = itertools.accumulate([len(parts(leaf)) for leaf in leaves(spec)], initial=0)
    return tuple(itertools.starmap(range, itertools.pairwise(ends)))


def leaves_up_to(structure: Any, values: Any) -> list[Any]:
    """What `values` has in the place of each of the structure's leaves, other than None."""
    if not nest.is_nested(structure):
        return [] if structure is None else [values]
    if isinstance(structure, Mapping):
        fits = isinstance(values, Mapping) and values.keys() == structure.keys()
    else:
        fits = isinstance(values, tuple | list) and len(values) == len(structure)
    if not fits:
        raise TypeError(f"Expected the structure of {structure!r}, but got {values!r:.300}.")
    pairs = zip(nest.children(structure), nest.children(values), strict=True)
    return [leaf for pair in pairs for leaf in leaves_up_to(*pair)]


def with_leaves(structure: Any, new: Sequence[Any]) -> Any:
    rest = iter(new)
    return map_leaves(lambda leaf: next(rest), structure)


def pack(spec: Any, tensors: Sequence[Tensor]) -> Any:
    rest = iter(tensors)
    flat = [None if part is None else next(rest) for part in nest.flatten(spec, True)]
    return nest.pack_like_all([spec], flat)


def packer(
    spec: Any, dense: Callable[[Array, DType], Any] = wrap, first: int = 0
) -> Callable[[Row], Any]:
    """What makes an eager element of a row, without walking the spec each time."""
    if spec is None:
        return lambda row: None
    if nest.value_type(spec) is Tensor:
        dtype = spec.dtype
        return lambda row: dense(row[first], dtype)
    kinds = [part.dtype for part in parts(spec)]
    if not nest.is_nested(spec):
        return lambda row: pack(spec, list(map(wrap, row[first:], kinds)))
    if type(spec) is tuple and not first and {*map(type, spec)} == {TensorSpec}:
        return lambda row: tuple(map(dense, row, kinds))
    children = []
    for child in nest.children(spec):
        children.append(packer(child, dense, first))
        first += len(parts(child))
    return lambda row: nest.rebuild(spec, [child(row) for child in children])


def shape_of(spec: Any) -> Shape:
    return as_shape(spec.shape)


def _like(leaf: Any, shape: Shape, new_axes: int = 0) -> Any:
    if not isinstance(leaf, RaggedTensorSpec):
        return type(leaf)(shape, leaf.dtype)
    if (depth := leaf.ragged_rank + new_axes) < 0:
        return TensorSpec(shape, leaf.dtype)
    return RaggedTensorSpec(shape, leaf.dtype, depth, leaf.row_splits_dtype)


def reshaped(spec: Any, change: Callable[[Shape], Shape], action: str) -> Any:
    """The spec with each leaf's shape changed, for a transformation that joins or splits rows."""

    def of_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, _SHAPED):
            raise TypeError(f"`{action}` takes dense, sparse and ragged tensors, not {leaf!r}.")
        return _like(leaf, change(shape_of(leaf)), len(change((None,)) or ()) - 1)

    return map_leaves(of_leaf, spec)


def covering(first: Any, *others: Any) -> Any:
    """The narrowest spec that describes the elements of all. Raises TypeError if none does."""

    def of_leaves(a: Any, b: Any) -> Any:
        if a == b:
            return a
        if type(a) is type(b) and hasattr(a, "_element_spec"):
            return type(a)(covering(a._element_spec, b._element_spec))
        if isinstance(a, _SHAPED) and isinstance(b, _SHAPED) and _like(a, None) == _like(b, None):
            return _like(a, shapes.generalize(shape_of(a), shape_of(b)))
        raise ValueError

    def of_two(a: Any, b: Any) -> Any:
        try:
            return nest.map_structure(of_leaves, a, b)
        except (TypeError, ValueError):
            raise TypeError(f"The elements must be alike, but are {a!r} and {b!r}.") from None

    return functools.reduce(of_two, others, first)
