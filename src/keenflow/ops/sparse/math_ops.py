"""The ops that combine a sparse tensor with another, or with a dense one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.kernels import ArrayOperand
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures
from keenflow.ops.complex_numbers import conj
from keenflow.ops.gathering import gather
from keenflow.ops.joining import concat
from keenflow.ops.movement import reshape
from keenflow.ops.nd_indexing import gather_nd, scatter_nd
from keenflow.ops.places import combine_at
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.entries import PARTS, gradient_of, measure, part_shapes
from keenflow.ops.sparse.reduction_ops import sums
from keenflow.ops.transposing import transpose

_NUMBERS = {"T": dtypes.NUMBERS}
_PAIR = f"{PARTS.format('a_')}, {PARTS.format('b_')}"


def _check_same_shape(a: list[int], b: list[int]) -> None:
    if a != b:
        raise invalid(f"The operands must have one shape, not {show(a)} and {show(b)}")


# Two sparse operands


def _pair_shapes(*parts: Any) -> list[Shape]:
    rank = shapes.merge(measure(*parts[:3])[1:], measure(*parts[3:6])[1:])
    return part_shapes(*rank or ())


def _aligned(*parts: Array) -> tuple[Array, Array, Array, Array]:
    """The places that either tensor has, each one's values there, and which places both have."""
    a_places, a_values, a_sizes, b_places, b_values, b_sizes = parts
    _pair_shapes(*parts)
    _check_same_shape(a_sizes.tolist(), b_sizes.tolist())
    places, numbers = entries.distinct(np.concatenate([a_places, b_places]))
    of_a, of_b = np.split(numbers, [len(a_places)])
    a, b = sums(len(places), of_a, a_values), sums(len(places), of_b, b_values)
    return places, a, b, np.bincount(numbers) > 1


def _add(*arrays: Array) -> list[Array]:
    indices.require_scalar(arrays[6].shape, "thresh")
    places, a, b, is_shared = _aligned(*arrays[:6])
    total = a + b
    if (vanishes := is_shared & (abs(total) < arrays[6])).any():
        places, total = places[~vanishes], total[~vanishes]
    return [places, total, arrays[2]]


def _found(among: Array, wanted: Array) -> Array:
    """For each wanted place, its row in `among`, or -1."""
    places, numbers = entries.distinct(np.concatenate([among, wanted]))
    rows = np.full(len(places), -1)
    rows[numbers[: len(among)]] = np.arange(len(among))
    return rows[numbers[len(among) :]]


def _add_gradient(upstream: Array, a_places: Array, b_places: Array, places: Array) -> list[Array]:
    if upstream.shape != places.shape[:1]:
        raise invalid(f"The gradient {show(upstream.shape)} must have a value for each index")
    padded = np.append(upstream, np.zeros(1, upstream.dtype))
    return [padded[_found(places, own)] for own in (a_places, b_places)]


SparseAddGrad = Op(
    "SparseAddGrad",
    "backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64",
    "a_val_grad: T, b_val_grad: T",
    types=_NUMBERS,
    kernel=_add_gradient,
    shape=lambda g, a, b, total: [(x.shape or (None,))[:1] for x in (a, b)],
)
SparseAdd = Op(
    "SparseAdd",
    f"{_PAIR}, thresh: Treal",
    PARTS.format("sum_"),
    types={**_NUMBERS, "Treal": dtypes.REALS},
    kernel=_add,
    shape=_pair_shapes,
    saves="a_indices b_indices out",
    gradient=gradient_of(
        lambda f, g: SparseAddGrad(g, f.inputs[0], f.inputs[3], f.output[0]), 1, 4, output=1
    ),
)


def _extreme(name: str, combine: np.ufunc) -> Op:
    def kernel(*parts: Array) -> list[Array]:
        places, a, b, _ = _aligned(*parts)
        return [places, combine(a, b)]

    return Op(
        name,
        _PAIR,
        "output_indices: int64, output_values: T",
        types={"T": dtypes.REALS},
        kernel=kernel,
        shape=lambda *parts: _pair_shapes(*parts)[:2],
        gradient=not_differentiable,
    )


SparseSparseMaximum = _extreme("SparseSparseMaximum", np.maximum)
SparseSparseMinimum = _extreme("SparseSparseMinimum", np.minimum)


# A sparse and a dense operand


def _add_dense(places: Array, values: Array, sizes: Array, dense: Array) -> Array:
    entries.check(places, values, sizes)
    _check_same_shape(sizes.tolist(), list(dense.shape))
    total = dense.copy()
    combine_at(np.add, total.reshape(-1, 1), entries.offsets(places, dense.shape), values[:, None])
    return total


SparseTensorDenseAdd = Op(
    "SparseTensorDenseAdd",
    "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T",
    "output: T",
    types={**_NUMBERS, "Tindices": dtypes.INDICES},
    kernel=_add_dense,
    shape=lambda places, values, sizes, dense: dense.shape,
    saves="a_indices",
    gradient=gradient_of(lambda f, g: [gather_nd(g, f.inputs[0]), g], 1, 3),
)


def _with_dense(
    name: str,
    combine: Callable[..., Array],
    rule: Callable[..., Any],
    allowed: frozenset[DType] = dtypes.NUMBERS,
) -> Op:
    """`rule(g, values, picked)` gives the gradients of the values and of the dense ones picked."""

    def kernel(places: Array, values: Array, sizes: Array, dense: Array) -> Array:
        entries.check(places, values, sizes)
        if shapes.broadcast(tuple(sizes.tolist()), dense.shape) != tuple(sizes.tolist()):
            raise invalid(f"Cannot broadcast {show(dense.shape)} to {show(sizes.tolist())}")
        within = places[:, len(sizes) - dense.ndim :] * np.not_equal(dense.shape, 1)
        return combine(values, dense.ravel().take(entries.offsets(within, dense.shape)))

    def gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
        places, values, sizes, dense = forward.inputs
        dense_sizes = measures.shape(dense, dtypes.int64)
        # A leading axis of one gives even a scalar something to index.
        padded = reshape(dense, _after_one(dense_sizes))
        within = places[:, measures.size(sizes) - measures.rank(dense) :] % dense_sizes
        within = concat([places[:, :1] * 0, within], 1)
        of_values, of_picked = rule(upstream, conj(values), conj(gather_nd(padded, within)))
        return [of_values, scatter_nd(within, of_picked, _after_one(dense_sizes))[0]]

    return Op(
        f"SparseDenseCwise{name}",
        f"{PARTS.format('sp_')}, dense: T",
        "output: T",
        types={"T": allowed},
        kernel=kernel,
        shape=lambda *operands: measure(*operands[:3])[:1],
        saves="sp_indices sp_values sp_shape dense",
        gradient=gradient_of(gradient, 1, 3),
    )


def _after_one(sizes: Tensor) -> Tensor:
    return concat([[1], sizes], 0)


SparseDenseCwiseAdd = _with_dense("Add", np.add, lambda g, x, y: (g, g))
SparseDenseCwiseMul = _with_dense("Mul", np.multiply, lambda g, x, y: (g * y, g * x))
SparseDenseCwiseDiv = _with_dense(
    "Div", np.divide, lambda g, x, y: (g / y, -g * x / (y * y)), dtypes.INEXACT
)


def _product_shape(
    places: Any, values: Any, sizes: Operand, b: Any, adjoint_a: bool, adjoint_b: bool
) -> Shape:
    shapes.merge(measure(places, values, sizes)[1:], (2,))
    rows, depth = (indices.flat(sizes) or [None] * 2)[:: -1 if adjoint_a else 1]
    b_depth, columns = (shapes.merge(b.shape, (None, None)) or ())[:: -1 if adjoint_b else 1]
    if None not in (depth, b_depth) and depth != b_depth:
        raise invalid(f"Cannot multiply: the inner sizes are {depth} and {b_depth}")
    return rows, columns


def _matmul(
    places: Array, values: Array, sizes: Array, b: Array, adjoint_a: bool, adjoint_b: bool
) -> Array:
    from scipy.sparse import coo_array

    entries.check(places, values, sizes)
    shape = _product_shape(
        places, values, ArrayOperand(sizes, dtypes.int64), b, adjoint_a, adjoint_b
    )
    indices.check_room(shape or (), b.itemsize)
    wide = np.float32 if b.dtype in dtypes.NUMPY_HALVES else b.dtype
    a = coo_array((values.astype(wide, copy=False), tuple(places.T)), tuple(sizes))
    b = b.astype(wide, copy=False)
    # SciPy drops the axes of some products that have a single row or column.
    return np.reshape(
        (a.T.conj() if adjoint_a else a) @ (b.T.conj() if adjoint_b else b), shape or ()
    )


def _matmul_gradient(forward: Forward, upstream: Tensor) -> list[Tensor]:
    places, values, sizes, b = forward.inputs
    adjoint_a, adjoint_b = forward.attrs["adjoint_a"], forward.attrs["adjoint_b"]
    of_b = SparseTensorDenseMatMul(places, values, sizes, upstream, adjoint_a=not adjoint_a)
    rows, depths = places[:, int(adjoint_a)], places[:, int(not adjoint_a)]
    of_values = reduce_sum(
        gather(upstream, rows) * gather(transpose(b, (1, 0)) if adjoint_b else conj(b), depths), 1
    )
    return [
        conj(of_values) if adjoint_a else of_values,
        transpose(of_b, conjugate=True) if adjoint_b else of_b,
    ]


SparseTensorDenseMatMul: Op = Op(
    "SparseTensorDenseMatMul",
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T",
    "product: T",
    types={"T": dtypes.INEXACT | dtypes.INDICES, "Tindices": dtypes.INDICES},
    attrs={"adjoint_a": False, "adjoint_b": False},
    kernel=_matmul,
    shape=_product_shape,
    saves="a_indices a_values a_shape b",
    gradient=gradient_of(_matmul_gradient, 1, 3),
)
