"""Activations that are written in other ops."""

import math
from typing import Any

from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import activations, cast, joining
from keenflow.ops.error_functions import erfc
from keenflow.ops.transcendental import sigmoid, tanh


@on_values
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """`features * sigmoid(beta * features)`, also called swish."""
    x = to_tensor(features)
    if type(beta) is float and beta == 1:
        return x * sigmoid(x)
    return x * sigmoid(cast.cast(to_tensor(beta, hint=x._dtype), x._dtype) * x)


@on_values
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """`features` times the normal distribution function of them, or its approximation by `tanh`."""
    x = to_tensor(features)
    if not x._dtype.is_floating:
        raise ValueError(f"gelu needs a tensor of floats, not of {x._dtype.name}")
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    # Unlike `1 + erf`, this keeps its digits far to the left.
    return 0.5 * x * erfc(x * -math.sqrt(0.5))


def crelu(features: Any, axis: Any = -1, name: str | None = None) -> Tensor:
    """The positive parts of `features` and of `-features`, joined along `axis`."""
    x = to_tensor(features)
    return activations.relu(joining.concat([x, -x], axis))
