"""The reduction `EuclideanNorm`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import NUMBERS
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward
from keenflow.core.tensor import Tensor
from keenflow.ops import accumulate, reduce
from keenflow.ops.arithmetic import divide_no_nan
from keenflow.ops.cast import cast
from keenflow.ops.complex_numbers import real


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
    direction = divide_no_nan(forward.inputs[0], reduce.restore_axes(forward.output, forward))
    # The norm is real even in a complex dtype, so only `real(g)` acts on it.
    return [direction * reduce.restore_axes(cast(real(g), g._dtype), forward), None]


EuclideanNorm = reduce.reduction(
    "EuclideanNorm", NUMBERS, _plan_norm, _lower_norm, _norm_gradient, "input out", keeps_one=False
)
reduce_euclidean_norm = reduce.public(
    EuclideanNorm, _plan_norm, "reduce_euclidean_norm", "The root of the sum of squared magnitudes"
)
