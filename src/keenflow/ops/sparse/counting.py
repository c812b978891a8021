"""`tf.sparse.bincount`."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import show
from keenflow.core.tensor import Array
from keenflow.ops import creation
from keenflow.ops.indices import int_attribute
from keenflow.ops.movement import reshape
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.layout import map_values
from keenflow.ops.sparse.reduction_ops import sums
from keenflow.ops.sparse.tensor import SparseTensor


def _count(
    rows: Array,
    values: Array,
    outer: list[int],
    weights: Array,
    minlength: int,
    maxlength: int,
    binary_output: bool,
) -> list[Array]:
    """`rows` has a column for each size in `outer`."""
    if len(outer) > 1:
        raise invalid(f"The values must be a vector or a matrix, but have {len(outer) + 1} axes")
    if weights.size and weights.shape != values.shape:
        raise invalid(f"The weights {show(weights.shape)} do not fit {show(values.shape)}")
    if values.min(initial=0) < 0:
        raise invalid("The values to count must not be negative")
    amounts = weights.ravel() if weights.size else np.ones(values.size, weights.dtype)
    pairs = np.column_stack([rows, values.ravel()])
    if maxlength >= 0:
        kept = pairs[:, -1] < maxlength
        pairs, amounts = pairs[kept], amounts[kept]
    places, numbers = entries.distinct(pairs)
    totals = np.ones(len(places)) if binary_output else sums(len(places), numbers, amounts)
    width = maxlength if maxlength >= 0 else max(int(values.max(initial=0)) + 1, minlength)
    return [places, totals, np.array([*outer, width])]


def _count_dense(values: Array, weights: Array, **attrs: Any) -> list[Array]:
    outer = values.shape[:-1]
    rows = np.indices(values.shape)[: len(outer)].reshape(len(outer), values.size).T
    return _count(rows, values, list(outer), weights, **attrs)


def _count_sparse(places: Array, values: Array, sizes: Array, weights: Array, **attrs: Any) -> Any:
    entries.check(places, values, sizes)
    return _count(places[:, :-1], values, sizes[:-1].tolist(), weights, **attrs)


def _declare(kind: str, inputs: str, kernel: Any, rank: Any) -> Op:
    return Op(
        f"{kind}CountSparseOutput",
        f"{inputs}, weights: output_type",
        "output_indices: int64, output_values: output_type, output_dense_shape: int64",
        types={"T": dtypes.INDICES, "output_type": dtypes.INDICES | dtypes.FLOATS},
        attrs={"minlength": -1, "maxlength": -1, "binary_output": Attr("bool")},
        kernel=kernel,
        shape=lambda *operands, **_: entries.part_shapes(rank(*operands[:-1])),
        gradient=not_differentiable,
    )


DenseCountSparseOutput = _declare(
    "Dense", "values: T", _count_dense, lambda x: len(x.shape) if x.shape else None
)
SparseCountSparseOutput = _declare(
    "Sparse",
    "indices: int64, values: T, dense_shape: int64",
    _count_sparse,
    lambda *parts: entries.measure(*parts)[1],
)


def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """How often each number occurs, or the sum of its `weights`. `axis=-1` counts by rows."""
    if weights is not None and binary_output:
        raise ValueError("`binary_output` and `weights` cannot both be given")
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be None, 0 or -1, not {axis!r}")
    attrs = {
        "minlength": -1 if minlength is None else int_attribute(minlength, "minlength"),
        "maxlength": -1 if maxlength is None else int_attribute(maxlength, "maxlength"),
        "binary_output": bool(binary_output),
    }
    x, weights = (v.to_sparse() if isinstance(v, RaggedTensor) else v for v in (values, weights))
    if isinstance(x, SparseTensor) and weights is not None:
        if not isinstance(weights, SparseTensor):
            raise ValueError("The weights must be sparse or ragged, like the values")
        weights = map_values(lambda _, own: own, x, weights).values
    flat = x.values if isinstance(x, SparseTensor) else to_tensor(x)
    amounts = creation.zeros((0,), flat._dtype) if weights is None else to_tensor(weights)
    if axis != -1:
        flat, amounts = reshape(flat, (-1,)), reshape(amounts, (-1,))
    elif isinstance(x, SparseTensor):
        return SparseTensor(*SparseCountSparseOutput(*x._components(), amounts, **attrs))
    return SparseTensor(*DenseCountSparseOutput(flat, amounts, **attrs))
