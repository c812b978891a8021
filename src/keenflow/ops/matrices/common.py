"""What the ops on batches of matrices share: shape checks, declaration and small expressions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, broadcasting, complex_numbers, measures, movement, ranges
from keenflow.ops.linalg import matmul
from keenflow.ops.transposing import transpose

LAPACK = frozenset({dtypes.float32, dtypes.float64, *dtypes.COMPLEX})


# Shape rules


def split(shape: Shape, name: str = "The input") -> tuple[Shape, Size, Size]:
    """The batch shape, the rows and the columns."""
    if shape is None:
        return None, None, None
    if len(shape) < 2:
        raise invalid(f"{name} must have rank 2 or more, but has shape {shapes.show(shape)}")
    return shape[:-2], shape[-2], shape[-1]


def square(shape: Shape) -> tuple[Shape, Size]:
    """The batch shape and the order."""
    batch, rows, columns = split(shape)
    return batch, same(rows, columns, "The matrix must be square")


def same(first: Size, second: Size, rule: str) -> Size:
    if first is not None and second is not None and first != second:
        raise invalid(f"{rule}, but the sizes are {first} and {second}")
    return second if first is None else first


def smaller(first: Size, second: Size) -> Size:
    return None if first is None or second is None else min(first, second)


def stacked(batch: Shape, *sizes: Size) -> Shape:
    return None if batch is None else (*batch, *sizes)


def square_shape(x: Any, **attrs: Any) -> Shape:
    batch, order = square(x.shape)
    return stacked(batch, order, order)


# Kernels


def declare(
    name: str,
    inputs: str,
    outputs: str,
    *,
    kernel: Callable[..., Any],
    shape: Callable[..., Any],
    **rules: Any,
) -> Op:
    """An op whose kernel may assume that the shape rule, which reads only shapes, is satisfied."""

    def checked(*arrays: Array, **attrs: Any) -> Any:
        shape(*arrays, **attrs)
        return kernel(*arrays, **attrs)

    rules = {"types": {"T": LAPACK}, "batch": batching.mapped(), **rules}
    return Op(name, inputs, outputs, kernel=checked, shape=shape, **rules)


def batch_unless_omitted(flag: str) -> batching.Rule:
    """For an op whose outputs after the first are empty placeholders unless `flag` is set."""

    def rule(batch: batching.Batch) -> list[Any]:
        first, *others = batch.run(*batch.inputs)
        return [first, *(others if batch.attrs[flag] else map(batching.Shared, others))]

    return rule


def hermitian(x: Array) -> Array:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def where_finite(compute: Callable[[Array], Sequence[Array]], x: Array) -> Sequence[Array]:
    """`compute(x)`, with NaN for each matrix that is not finite, on which LAPACK may not return."""
    spoiled = np.asarray(~np.isfinite(x).all((-2, -1)))
    if not spoiled.any():
        return compute(x)
    identity = np.eye(*x.shape[-2:], dtype=x.dtype)
    results = compute(np.where(spoiled[..., None, None], identity, x))
    for result in results:
        result[spoiled] = np.nan
    return results


# Expressions


def matrix_transpose(a: Any, name: str = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """`a` with its last two axes exchanged."""
    x = to_tensor(a)
    if x._shape is None:
        rank = measures.rank(x)
        order = batching.joined(ranges.range(rank - 2), [rank - 1, rank - 2])
        return transpose(x, order, conjugate)
    count = len(x._shape)
    if count < 2:
        raise ValueError(f"`a` must have rank 2 or more, but has shape {shapes.show(x._shape)}")
    return transpose(x, [*range(count - 2), count - 1, count - 2], conjugate)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return complex_numbers.conj(matrix_transpose(matrix))


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The products of the matrices `a` and the vectors `b`. The hints do not change the result."""
    a = to_tensor(a)
    column = as_column(to_tensor(b, hint=a._dtype))
    return movement.squeeze(matmul(a, column, transpose_a, adjoint_a=adjoint_a), -1)


def as_row(vectors: Tensor) -> Tensor:
    return movement.expand_dims(vectors, -2)


def as_column(vectors: Tensor) -> Tensor:
    return movement.expand_dims(vectors, -1)


def real_part(x: Tensor) -> Tensor:
    """`x` without its imaginary part, in its own dtype."""
    return (x + complex_numbers.conj(x)) * 0.5 if x._dtype.is_complex else x


def summed_to_input(gradient: Tensor | None, forward: Forward, position: int) -> Tensor | None:
    """Undoes the broadcasting of an input's batch axes."""
    if gradient is None:
        return None
    return broadcasting.sum_to_shape(gradient, broadcasting.input_shape(forward, position))
