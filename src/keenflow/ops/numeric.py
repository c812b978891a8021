"""Small numerical conveniences: norms, polynomials, scaling, clipping and nearness."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import NUMBERS, REALS, WIDE_FLOATS
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, reduce
from keenflow.ops.activations import softplus
from keenflow.ops.arithmetic import add_n, multiply
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.complex_numbers import real
from keenflow.ops.creation import zeros_like
from keenflow.ops.indexed_slices import IndexedSlices
from keenflow.ops.kinds import elementwise


def _plan_norm(
    shape: accumulate.Sizes, dtype: np.dtype[Any], axes: accumulate.Sizes, keep_dims: bool
) -> accumulate.Plan:
    if dtype in accumulate.HALVES:
        wide = _plan_norm(shape, accumulate.FLOAT32, axes, keep_dims)
        return lambda x: accumulate.in_float32(wide, x)
    add_up = accumulate.total(shape, dtype, axes, keep_dims)
    root_dtype = np.float64 if dtype.kind in "iu" else dtype
    return lambda x: np.sqrt(add_up(x * x.conj()).real, dtype=root_dtype).astype(dtype)


def _lower_norm(m: Builder, x: Term, axes: list[int], keep_dims: bool) -> Term:
    squares = m.reduce("add", x * x, axes, keep_dims) if axes else x * x
    return m.cast(m.sqrt(m.cast(squares, dtypes.float64)), x.dtype)


def _norm_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    # The norm is real even in a complex dtype, so only `real(g)` acts on it.
    share = cast(real(g), g._dtype) / forward.output
    return [forward.inputs[0] * reduce.restore_axes(share, forward), None]


EuclideanNorm = reduce.reduction(
    "EuclideanNorm", NUMBERS, _plan_norm, _lower_norm, _norm_gradient, "input out", keeps_one=False
)
reduce_euclidean_norm = reduce.public(
    EuclideanNorm, _plan_norm, "reduce_euclidean_norm", "The root of the sum of squared magnitudes"
)


def _approximately_equal(x: Array, y: Array, tolerance: float) -> Any:
    shapes.merge(x.shape, y.shape)
    return np.abs(x - y) <= tolerance


ClipByValue = elementwise(
    "ClipByValue",
    "t: T, clip_value_min: T, clip_value_max: T",
    dtypes=REALS,
    kernel=lambda t, low, high: np.maximum(np.minimum(t, high), low),
    element=lambda m, t, low, high: m.maximum(m.minimum(t, high), low),
    gradient=[
        lambda g, t, clip_value_min, clip_value_max: where(
            (t < clip_value_min) | (t > clip_value_max), 0, g
        ),
        lambda g, t, clip_value_min: where(t < clip_value_min, g, 0),
        lambda g, t, clip_value_max: where(t > clip_value_max, g, 0),
    ],
)
ApproximateEqual = elementwise(
    "ApproximateEqual",
    "x: T, y: T",
    output="z: bool",
    dtypes=WIDE_FLOATS,
    attrs={"tolerance": 1e-5},
    kernel=_approximately_equal,
    element=lambda m, x, y, tolerance: m.abs(x - y) <= tolerance,
    gradient=None,
    broadcasts=False,
)


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """`add_n`, with a check that the tensors have this shape and dtype."""
    if not inputs or not isinstance(inputs, list | tuple):
        raise ValueError(f"accumulate_n needs a list of at least one tensor, not {inputs!r}")
    tensors = [to_tensor(x) for x in inputs]
    first = tensors[0]
    for x in tensors:
        if x._dtype is not first._dtype:
            raise ValueError(f"accumulate_n got both {first._dtype.name} and {x._dtype.name}")
        x.shape.assert_is_compatible_with(first.shape)
        x.shape.assert_is_compatible_with(shape)
    if tensor_dtype is not None and first._dtype != tensor_dtype:
        raise TypeError(f"`tensor_dtype` is {tensor_dtype!r}, but the inputs are {first._dtype!r}")
    return add_n(tensors)


@on_values
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-to_tensor(x))


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, highest first, by Horner's rule."""
    if not isinstance(coeffs, list):
        raise ValueError(f"`coeffs` must be a list, not {type(coeffs).__name__}")
    x = to_tensor(x)
    if not coeffs:
        return zeros_like(x)
    total, *rest = [to_tensor(c, hint=x._dtype) for c in coeffs]
    for coefficient in rest:
        total = coefficient + total * x
    return total if rest else total + zeros_like(x)


@on_values
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """`scalar * x`. `IndexedSlices` stay sparse."""
    factor = to_tensor(scalar, dtypes.as_dtype(x.dtype))
    if factor._shape != ():
        raise ValueError(f"`scalar` must have rank 0, but has shape {factor.shape}")
    if isinstance(x, IndexedSlices):
        return IndexedSlices(multiply(factor, x.values), x.indices, x.dense_shape)
    return multiply(factor, x)
