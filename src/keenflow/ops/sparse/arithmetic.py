"""The functions of `tf.sparse` that compute on values."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.ops import measures, ranges
from keenflow.ops.sparse import math_ops, reduction_ops
from keenflow.ops.sparse.tensor import SparseTensor, checked, shaped
from keenflow.ops.transposing import transpose


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    """The sum, which is dense if a side is. Two entries that sum to under `threshold` vanish."""
    if not isinstance(a, SparseTensor):
        a, b = b, a
    parts = checked(a)._components()
    if not isinstance(b, SparseTensor):
        return math_ops.SparseTensorDenseAdd(*parts, b)
    least = to_tensor(threshold, a.dtype.real_dtype)
    return shaped(math_ops.SparseAdd(*parts, *b._components(), least), a._shape)


def _extreme(op: Op, a: Any, b: Any) -> SparseTensor:
    places, values = op(*checked(a)._components(), *checked(b)._components())
    return shaped((places, values, a.dense_shape), a._shape)


def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The larger of each pair of elements, where a missing one is zero."""
    return _extreme(math_ops.SparseSparseMaximum, sp_a, sp_b)


def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The smaller of each pair of elements, where a missing one is zero."""
    return _extreme(math_ops.SparseSparseMinimum, sp_a, sp_b)


def _reduce(ops: tuple[Op, Op], x: Any, axis: Any, keepdims: Any, is_sparse: bool) -> Any:
    parts = checked(x)._components()
    if axis is None:
        rank = x.shape.rank
        axis = ranges.range(measures.size(x.dense_shape)) if rank is None else range(rank)
    result = ops[bool(is_sparse)](*parts, to_tensor(axis, dtypes.int32), keep_dims=bool(keepdims))
    return SparseTensor(*result) if is_sparse else result


def reduce_sum(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sums along `axis`. Only a dense result has a gradient."""
    return _reduce(reduction_ops.SUMS, sp_input, axis, keepdims, output_is_sparse)


def reduce_max(
    sp_input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The largest of the stored values along `axis`, or zero where there is none."""
    return _reduce(reduction_ops.MAXIMA, sp_input, axis, keepdims, output_is_sparse)


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax of the stored values along the last axis."""
    x = checked(sp_input)
    return x.with_values(reduction_ops.SparseSoftmax(*x._components()))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The dense product of two matrices, of which either one is sparse."""
    if isinstance(b, SparseTensor):
        flipped = sparse_dense_matmul(b, to_tensor(sp_a), not adjoint_b, not adjoint_a)
        return transpose(flipped, conjugate=True)
    x = checked(sp_a)
    product: Any = math_ops.SparseTensorDenseMatMul(
        *x._components(), b, adjoint_a=bool(adjoint_a), adjoint_b=bool(adjoint_b)
    )
    product.set_shape([x.shape[int(adjoint_a)], None])
    return product
