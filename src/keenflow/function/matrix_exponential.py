"""`tf.linalg.expm`. It lies above the other matrix functions because it needs a traced loop."""

import math
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.function.control.loops import while_loop
from keenflow.ops import cast, comparison, creation, movement, piecewise
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices.diagonals import diag_part, set_diag
from keenflow.ops.matrices.solving import solve
from keenflow.ops.reduce import reduce_max, reduce_sum
from keenflow.ops.transcendental import log

# The degree of the Padé approximant, and a 1-norm up to which it is exact to rounding.
_SINGLE = 7, 3.9
_DOUBLE = 13, 5.3


def expm(input: Any, name: str | None = None) -> Tensor:
    """The exponential of each matrix, by scaling, a Padé approximant, and squaring."""
    x = to_tensor(input)
    if x._dtype not in dtypes.INEXACT:
        raise ValueError(f"expm needs real or complex numbers, not {x._dtype.name}")
    if x._dtype in (dtypes.float16, dtypes.bfloat16):
        return cast.cast(expm(cast.cast(x, dtypes.float32)), x._dtype)
    degree, reach = _DOUBLE if x._dtype in (dtypes.float64, dtypes.complex128) else _SINGLE
    norms = reduce_max(reduce_sum(piecewise.abs(movement.stop_gradient(x)), -2, True), -1, True)
    scaled = comparison.is_finite(norms) & (norms > reach)
    halvings = comparison.where(scaled, piecewise.ceil(log(norms / reach) / math.log(2)), 0)
    result = _pade(x * cast.cast(to_tensor(0.5, norms._dtype) ** halvings, x._dtype), degree)
    most = reduce_max(halvings)

    def square(done: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return done + 1, comparison.where(done < halvings, matmul(y, y), y)

    start = creation.zeros((), norms._dtype), result
    squared: Tensor = while_loop(lambda done, y: done < most, square, start)[1]
    return squared


def _pade(x: Tensor, degree: int) -> Tensor:
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    square = matmul(x, x)

    def polynomial(coefficients: list[float]) -> Tensor:
        total = square * coefficients[-1]
        for position in reversed(range(len(coefficients) - 1)):
            total = set_diag(total, diag_part(total) + coefficients[position])
            total = matmul(total, square) if position else total
        return total

    even, odd = polynomial(weights[::2]), matmul(x, polynomial(weights[1::2]))
    return solve(even - odd, even + odd)
