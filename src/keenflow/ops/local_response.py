"""Local response normalisation: each channel is divided by a power of its neighbours' squares."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, indices, linalg, measures, piecewise, ranges
from keenflow.ops.cast import cast
from keenflow.ops.flags import as_single
from keenflow.ops.kinds import common_shape

_FEW_CHANNELS = 128


def _shape(*operands: Any, depth_radius: int, **attrs: Any) -> Shape:
    if depth_radius < 0:
        raise invalid(f"depth_radius cannot be negative, but is {depth_radius}")
    return with_rank(common_shape(*operands), 4, "input")


def _nearby(x: Array, radius: int) -> Array:
    channels = x.shape[-1]
    # A product with a band beats many passes over short rows, but would spread a NaN along them.
    if channels <= _FEW_CHANNELS and x.size and np.isfinite(x).all():
        band = abs(np.arange(channels)[:, None] - np.arange(channels)) <= radius
        sums: Array = x.reshape(-1, channels) @ band.astype(x.dtype)
        return sums.reshape(x.shape)
    total = x.copy()
    for shift in range(1, min(radius + 1, x.shape[-1])):
        total[..., shift:] += x[..., :-shift]
        total[..., :-shift] += x[..., shift:]
    return total


def _widened(*arrays: Array, **attrs: Any) -> list[Array]:
    _shape(*arrays, **attrs)
    return [x.astype(np.float32) if x.dtype in accumulate.HALVES else x for x in arrays]


def _base(x: Array, depth_radius: int, bias: float, alpha: float, beta: float) -> Any:
    return as_single(bias) + as_single(alpha) * _nearby(x * x, depth_radius)


def _normalize(x: Array, **attrs: Any) -> Any:
    (x,) = _widened(x, **attrs)
    return x * _base(x, **attrs) ** -as_single(attrs["beta"])


def _backward(*arrays: Array, **attrs: Any) -> Any:
    g, x, y = _widened(*arrays, **attrs)
    base, alpha, beta = _base(x, **attrs), as_single(attrs["alpha"]), as_single(attrs["beta"])
    return g * base**-beta - 2 * alpha * beta * x * _nearby(g * y / base, attrs["depth_radius"])


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    """`_backward` in ops that can be differentiated again, which LRNGrad cannot."""
    x, y = forward.inputs[0], forward.output
    bias, alpha, beta = (as_single(forward.attrs[name]) for name in ("bias", "alpha", "beta"))
    channels = ranges.range(measures.shape(x)[3])
    band = cast(
        piecewise.abs(channels[:, None] - channels) <= forward.attrs["depth_radius"], x._dtype
    )
    base = bias + alpha * linalg.matmul(x * x, band)
    return [g * base**-beta - 2 * alpha * beta * x * linalg.matmul(g * y / base, band)]


_SCHEMA: dict[str, Any] = {
    "outputs": "output: T",
    "types": {"T": dtypes.FLOATS},
    "attrs": {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    "shape": _shape,
    "batch": batching.folded(),
}
LRN = Op("LRN", "input: T", kernel=_normalize, saves="input out", gradient=_gradient, **_SCHEMA)
LRNGrad = Op(
    "LRNGrad", "input_grads: T, input_image: T, output_image: T", kernel=_backward, **_SCHEMA
)


def local_response_normalization(
    input: Any,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """`input / (bias + alpha * s) ** beta`; `s` sums the squares within `depth_radius` channels."""
    radius = indices.int_attribute(depth_radius, "depth_radius")
    y: Tensor = LRN(
        input, depth_radius=radius, bias=float(bias), alpha=float(alpha), beta=float(beta)
    )
    return y
