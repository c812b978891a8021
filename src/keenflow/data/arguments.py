"""Checks and converts the arguments of a dataset's methods."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import TypeSpec
from keenflow.data import elements
from keenflow.data.rearranging import seeds_of
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.ops import creation, piecewise
from keenflow.ops.ragged.spec import RaggedTensorSpec
from keenflow.ops.ragged.tensor import RaggedTensor

_SEED_LIMIT = 2**31 - 1


def integer(value: Any, default: Any = None) -> Tensor:
    return to_tensor(default if value is None else value, dtypes.int64)


def flag(value: Any) -> Tensor:
    return to_tensor(value, dtypes.bool)


def seeds(seed: Any) -> tuple[Any, Any]:
    if isinstance(seed, TracedTensor):
        return seeds_of(1)[0], integer(seed) % _SEED_LIMIT
    return seeds_of(seed)


def batch_spec(spec: Any, size: Tensor, drops: Tensor, action: str) -> Any:
    is_fixed = drops._known is not None and drops._known and size._known is not None
    first = max(int(size._known), 0) if is_fixed else None  # type: ignore[arg-type]
    return elements.reshaped(spec, lambda x: None if x is None else (first, *x), action)


def row_spec(spec: Any, action: str) -> tuple[Any, int | None]:
    """The spec without its first dimension, and the size of that, if it is known."""
    sizes: set[Any] = set()

    def rest(shape: Shape) -> Shape:
        if shape == ():
            raise ValueError(f"`{action}` needs tensors of rank 1 or more, but got a scalar.")
        sizes.add(shape and shape[0])
        return shape and shape[1:]

    rows = elements.reshaped(spec, rest, action)
    if not sizes:
        raise ValueError(f"`{action}` needs at least one tensor.")
    if len(sizes := sizes - {None}) > 1:
        raise ValueError(f"`{action}` needs one first dimension, but got {sorted(sizes)}.")
    return rows, min(sizes, default=None)


def as_ragged(spec: Any, splits: DType) -> tuple[Callable[[Any], Any], Any]:
    """What makes a leaf ragged up to its last unknown size, and the spec of the result."""

    def of_spec(leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec) or not leaf.shape.rank or leaf.shape.is_fully_defined():
            return leaf
        depth = max(axis for axis, size in enumerate(leaf.shape.as_list()) if size is None)
        return RaggedTensorSpec(leaf.shape, leaf.dtype, depth, splits)

    def of_value(leaf: Any, like: Any) -> Any:
        if isinstance(leaf, Tensor) and (depth := getattr(like, "ragged_rank", 0)):
            return RaggedTensor.from_tensor(leaf, ragged_rank=depth, row_splits_dtype=splits)
        return leaf

    ragged = elements.map_leaves(of_spec, spec)
    return lambda element: nest.map_structure(of_value, element, ragged), ragged


def padding(spec: Any, wanted: Any, values: Any) -> tuple[Any, list[Tensor], list[Tensor]]:
    """The spec of a padded element, and for each tensor its shape and the value to pad with."""
    leaves = elements.leaves(spec)
    if not all(isinstance(leaf, TensorSpec) for leaf in leaves):
        raise TypeError(f"`padded_batch` takes only dense tensors, not {spec!r}.")
    sizes = list(map(_padded_sizes, _padded_shapes(spec, wanted)))
    padded = []
    for leaf, each in zip(leaves, sizes, strict=True):
        known = [None] * each.shape[0] if each._known is None else each._known.tolist()
        shape = tuple(None if n is None or n < 0 else n for n in known)
        if not shapes.compatible(elements.shape_of(leaf), shape):
            raise ValueError(f"Cannot pad the shape {leaf.shape} to {TensorShape(shape)}.")
        padded.append(TensorSpec(shape, leaf.dtype))
    is_nested = elements.is_structure(values)
    fillers = elements.leaves_up_to(spec, values) if is_nested else [values] * len(leaves)
    return elements.with_leaves(spec, padded), sizes, list(map(_filler, fillers, leaves))


def filled_shapes(spec: Any, wanted: Any, size: Tensor) -> Any:
    """The padded shapes, with `size` for each size that is left open."""
    given = [_padded_sizes(x) for x in _padded_shapes(spec, wanted)]
    return elements.with_leaves(spec, [piecewise.where(x < 0, size, x) for x in given])


def _padded_shapes(spec: Any, wanted: Any) -> list[Any]:
    if wanted is None:
        return [leaf.shape for leaf in elements.leaves(spec)]
    return elements.leaves_up_to(spec, wanted)


def _padded_sizes(shape: Any) -> Tensor:
    if not any(isinstance(leaf, Tensor) for leaf in nest.flatten(shape)):
        sizes = as_shape(shape) if isinstance(shape, TensorShape | None) else nest.flatten(shape)
        if sizes is None:
            raise ValueError("`padded_batch` needs `padded_shapes` for a tensor of unknown rank.")
        shape = [-1 if size is None else size for size in sizes]
    tensor = integer(shape)
    if tensor.ndim != 1:
        raise ValueError(f"A padded shape must be a vector, not {tensor!r}.")
    return tensor


def _filler(value: Any, leaf: TensorSpec) -> Tensor:
    filler = creation.zeros((), leaf.dtype) if value is None else to_tensor(value)
    if filler._dtype is not leaf.dtype:
        if isinstance(value, Tensor):
            raise TypeError(f"Cannot pad a {leaf.dtype.name} tensor with {value!r}.")
        filler = to_tensor(value, leaf.dtype)
    if filler._shape:
        raise ValueError(f"A padding value must be a scalar, not {value!r}.")
    return filler


def generator_spec(types: Any, sizes: Any, signature: Any) -> Any:
    if signature is not None:
        if types is not None or sizes is not None:
            raise TypeError("`output_signature` excludes `output_types` and `output_shapes`.")
        if not all(isinstance(leaf, TypeSpec) for leaf in _leaves_but_lists(signature)):
            raise TypeError(f"`output_signature` must be tuples or dicts of specs: {signature!r}")
        return signature
    if types is None:
        raise TypeError("`from_generator` needs an `output_signature`, or `output_types`.")
    kinds = _leaves_but_lists(types)
    given = [None] * len(kinds) if sizes is None else elements.leaves_up_to(types, sizes)
    return elements.with_leaves(types, list(map(TensorSpec, given, kinds)))


def _leaves_but_lists(structure: Any) -> list[Any]:
    if not elements.is_structure(structure):
        return [] if structure is None else [structure]
    return [leaf for child in nest.children(structure) for leaf in _leaves_but_lists(child)]
