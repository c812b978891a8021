"""The cross product of vectors of three elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.dtypes import REALS
from keenflow.core.errors import FailedPreconditionError, invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching

# The two other components, for each component of the product.
_OTHERS = ((1, 2), (2, 0), (0, 1))


def _shape(a: Any, b: Any) -> Shape:
    shape = shapes.merge(a.shape, b.shape)
    if shape is not None and not shapes.compatible(shape[-1:], (3,)):
        raise invalid(f"The last axis must have size 3, but the shape is {shapes.show(shape)}")
    return shape and (*shape[:-1], 3)


def _cross(a: Array, b: Array) -> Array:
    if a.shape == b.shape and a.ndim and a.shape[-1] != 3:
        raise FailedPreconditionError(None, None, f"The vectors have {a.shape[-1]} elements, not 3")
    _shape(a, b)
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in _OTHERS], -1)


def _lower(m: Builder, a: Term, b: Term) -> Term:
    last = len(a.shape) - 1
    u, v = (
        [m.slice(x, [0] * last + [i], [*a.shape[:-1], 1], [1] * (last + 1)) for i in range(3)]
        for x in (a, b)
    )
    return m.concat([u[i] * v[j] - u[j] * v[i] for i, j in _OTHERS], last)


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    a, b = forward.inputs
    return [cross(b, g) if needs[0] else None, cross(g, a) if needs[1] else None]


Cross = Op(
    "Cross",
    "a: T, b: T",
    "product: T",
    types={"T": REALS},
    kernel=_cross,
    shape=_shape,
    lower=_lower,
    saves={"a": "b", "b": "a"},
    gradient=_gradient,
    batch=batching.mapped(),
)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross products of the vectors along the last axis of two tensors of one shape."""
    return Cross(a, b)
