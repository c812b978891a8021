"""Products and quotients that are zero where the plain formula would give NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import fastpath
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import INEXACT
from keenflow.core.fastpath import Binary
from keenflow.core.op import Op
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.arithmetic import divide_no_nan
from keenflow.ops.cast import cast
from keenflow.ops.comparison import not_equal
from keenflow.ops.kinds import Rule, elementwise
from keenflow.ops.transcendental import log, log1p


def _zero_with_x(
    name: str, compute: Callable[..., Any], element: Callable[..., Any], gradient: list[Rule]
) -> Op:
    def kernel(x: Array, y: Array) -> Any:
        result = compute(x, y)
        is_zero = x == 0
        return np.where(is_zero, np.zeros((), x.dtype), result) if is_zero.any() else result

    return elementwise(
        name,
        "x: T, y: T",
        output="z: T",
        dtypes=INEXACT,
        kernel=kernel,
        element=lambda m, x, y: m.select(m.equal(x, 0), 0, element(m, x, y)),
        gradient=gradient,
    )


Xlogy = _zero_with_x(
    "Xlogy",
    lambda x, y: x * np.log(y),
    lambda m, x, y: x * m.log(y),
    [lambda g, y: g * log(y), lambda g, x, y: g * xdivy(x, y)],
)
Xlog1py = _zero_with_x(
    "Xlog1py",
    lambda x, y: x * np.log1p(y),
    lambda m, x, y: x * m.log1p(y),
    [lambda g, y: g * log1p(y), lambda g, x, y: g * xdivy(x, y + 1)],
)
Xdivy = _zero_with_x(
    "Xdivy",
    np.divide,
    lambda m, x, y: x / y,
    [
        lambda g, x, y: g * xdivy(cast(not_equal(x, 0) | not_equal(y, 0), x._dtype), y),
        lambda g, y, out: -g * xdivy(out, y),
    ],
)

xlogy: Binary = fastpath.binary(Xlogy)
xlog1py: Binary = fastpath.binary(Xlog1py)
xdivy: Binary = fastpath.binary(Xdivy)


@on_values
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, but zero where `x` is zero."""
    x = to_tensor(x)
    return divide_no_nan(to_tensor(1, x._dtype), x)
