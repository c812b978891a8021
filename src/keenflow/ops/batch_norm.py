"""Batch normalisation as one op, in its three versions, and the ops that carry its gradient.

As in TensorFlow, gradients flow from the normalised tensor alone, and not to given statistics.
The first two reserve spaces hold the mean and the biased variance that were used.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import FLOATS, DType
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REGISTRY, Forward, Op
from keenflow.core.shapes import Shape, Size, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, creation, movement
from keenflow.ops.cast import cast
from keenflow.ops.flags import as_flag, as_single
from keenflow.ops.indices import Gradients
from keenflow.ops.reduce import reduce_mean, reduce_sum
from keenflow.ops.transcendental import rsqrt
from keenflow.ops.windows import geometry


class _Layout(NamedTuple):
    """The axis of the channels, the other axes, and the shape in which a vector broadcasts."""

    channel: int
    others: tuple[int, ...]
    column: tuple[int, ...]


def _layout(data_format: str) -> _Layout:
    rank = 5 if len(data_format) == 5 else 4
    channel = 1 if geometry.is_channels_first(data_format, rank) else rank - 1
    others = tuple(axis for axis in range(rank) if axis != channel)
    return _Layout(channel, others, (-1,) + (1,) * (rank - 1 - channel))


def _checked(data_format: str, x: Shape, **vectors: Shape) -> tuple[Shape, Shape]:
    """All that is known of the shapes of the image and of a vector."""
    channel = _layout(data_format).channel
    x = with_rank(x, len(data_format), "input")
    vector: Any = (x[channel],)
    for name, shape in vectors.items():
        require_shape(shape, vector, name)
        vector = shapes.merge(vector, shape)
    return (*x[:channel], *vector, *x[channel + 1 :]), vector


def _forward_shapes(
    x: Any, scale: Any, offset: Any, mean: Any, variance: Any, **attrs: Any
) -> list[Shape]:
    """The inputs are anything that has a shape."""
    vectors = {"scale": scale.shape, "offset": offset.shape}
    if not attrs["is_training"] or attrs["exponential_avg_factor"] != 1:
        vectors.update(mean=mean.shape, variance=variance.shape)
    image, vector = _checked(attrs["data_format"], x.shape, **vectors)
    return [image, vector, vector, vector, vector, None]


def _total(x: Array, layout: _Layout) -> Any:
    return accumulate.total(x.shape, x.dtype, layout.others, False)(x)


def _normalize(
    x: Array, scale: Array, offset: Array, mean: Array, variance: Array, **attrs: Any
) -> Any:
    _forward_shapes(x, scale, offset, mean, variance, **attrs)
    layout, wide = _layout(attrs["data_format"]), np.promote_types(scale.dtype, np.float32)
    values, used = x.astype(wide, copy=False), (mean, variance)
    if attrs["is_training"]:
        count = math.prod(x.shape[axis] for axis in layout.others)
        center = _total(values, layout) / count
        y = values - center.reshape(layout.column)
        used = center, _total(y * y, layout) / count
        fresh = center, used[1] * (count / max(count - 1, 1))
        rate = as_single(attrs["exponential_avg_factor"])
        if rate != 1:
            fresh = (1 - rate) * mean + rate * fresh[0], (1 - rate) * variance + rate * fresh[1]
        mean, variance = fresh
    else:
        y = values - mean.reshape(layout.column)
    y *= (scale / np.sqrt(used[1] + as_single(attrs["epsilon"]))).reshape(layout.column)
    y += offset.reshape(layout.column)
    return [y, mean, variance, *used, np.zeros(1, scale.dtype)]


def _lower(
    m: Builder, x: Term, scale: Term, offset: Term, mean: Term, variance: Term, **attrs: Any
) -> list[Term]:
    layout, wide = _layout(attrs["data_format"]), scale.dtype
    values, used = m.cast(x, wide), (mean, variance)

    def column(vector: Term) -> Term:
        return m.reshape(vector, (*vector.shape, *layout.column[1:]))

    if attrs["is_training"]:
        count = math.prod(x.shape[axis] for axis in layout.others)
        size, freedom = (_number(m, n, wide) for n in (count, max(count - 1, 1)))
        center = m.reduce("add", values, layout.others) / size
        deviation = values - column(center)
        used = center, m.reduce("add", deviation * deviation, layout.others) / size
        fresh = center, used[1] * (size / freedom)
        rate = as_single(attrs["exponential_avg_factor"])
        if rate != 1:
            fresh = mean * (1 - rate) + fresh[0] * rate, variance * (1 - rate) + fresh[1] * rate
        mean, variance = fresh
    factor = scale / m.sqrt(used[1] + as_single(attrs["epsilon"]))
    y = (values - column(used[0])) * column(factor) + column(offset)
    return [m.cast(y, x.dtype), mean, variance, *used, m.literal([0], wide)]


def _number(m: Builder, count: Size, dtype: DType) -> Term:
    return m.cast(m.literal(count, dtypes.int64), dtype)


def _backward_shapes(
    g: Any, x: Any, scale: Any, mean: Any, variance: Any, *_: Any, **attrs: Any
) -> list[Shape]:
    vectors = {"scale": scale.shape, "mean": mean.shape, "variance": variance.shape}
    image, vector = _checked(attrs["data_format"], shapes.merge(g.shape, x.shape), **vectors)
    return [image, vector, vector, (0,), (0,)]


def _backward(
    g: Array, x: Array, scale: Array, mean: Array, variance: Array, *_: Array, **attrs: Any
) -> Any:
    _backward_shapes(g, x, scale, mean, variance, **attrs)
    layout, wide = _layout(attrs["data_format"]), np.promote_types(mean.dtype, np.float32)
    g = g.astype(wide, copy=False)
    centered = x.astype(wide, copy=False) - mean.reshape(layout.column)
    inverse = 1 / np.sqrt(variance + as_single(attrs["epsilon"]))
    for_offset, for_scale = _total(g, layout), _total(g * centered, layout) * inverse
    factor = (scale * inverse).reshape(layout.column)
    if attrs["is_training"]:
        count = math.prod(x.shape[axis] for axis in layout.others)
        for_x = centered
        for_x *= (for_scale * inverse / -count).reshape(layout.column)
        for_x += g
        for_x -= (for_offset / count).reshape(layout.column)
        for_x *= factor
    else:
        for_x = g * factor
    return [for_x, for_scale, for_offset, mean[:0], mean[:0]]


def _lower_backward(
    m: Builder, g: Term, x: Term, scale: Term, mean: Term, variance: Term, *_: Term, **attrs: Any
) -> list[Term]:
    layout, wide = _layout(attrs["data_format"]), mean.dtype

    def column(vector: Term) -> Term:
        return m.reshape(vector, (*vector.shape, *layout.column[1:]))

    for_x, centered = m.cast(g, wide), m.cast(x, wide) - column(mean)
    inverse = 1 / m.sqrt(variance + as_single(attrs["epsilon"]))
    for_offset = m.reduce("add", for_x, layout.others)
    for_scale = m.reduce("add", for_x * centered, layout.others) * inverse
    if attrs["is_training"]:
        size = _number(m, math.prod(x.shape[axis] for axis in layout.others), wide)
        for_x = centered * column(for_scale * inverse / -size) + for_x - column(for_offset / size)
    for_x = m.cast(for_x * column(m.cast(scale, wide) * inverse), x.dtype)
    return [for_x, for_scale, for_offset, *[m.literal([], wide)] * 2]


def _backward_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    """In training, the reserved statistics are taken to be those of `x`, and to move with it."""
    layout, training = _layout(forward.attrs["data_format"]), forward.attrs["is_training"]
    wide = forward.inputs[3]._dtype

    def column(vector: Tensor | None) -> Any:
        return 0 if vector is None else movement.reshape(cast(vector, wide), layout.column)

    def mean(values: Tensor) -> Tensor:
        return reduce_mean(values, layout.others, True)

    g, x = (cast(image, wide) for image in forward.inputs[:2])
    scale, center, variance = map(column, forward.inputs[2:5])
    of_x = creation.zeros_like(x) if upstream[0] is None else cast(upstream[0], wide)
    of_scale, of_offset = column(upstream[1]), column(upstream[2])
    centered = x - (mean(x) if training else center)
    variance = mean(centered * centered) if training else variance
    inverse = rsqrt(variance + as_single(forward.attrs["epsilon"]))
    unit, factor = centered * inverse, scale * inverse

    def projected(values: Tensor) -> Tensor:
        """What is left of a change once the batch's own mean and variance have absorbed theirs."""
        return values - mean(values) - unit * mean(values * unit) if training else values

    paired = of_x * projected(g)
    for_x = g * of_scale
    if training:
        for_x -= factor * (of_x * mean(g * unit) + g * mean(of_x * unit))
        for_x = projected(for_x) - factor * unit * mean(paired)
    found = [
        factor * projected(of_x) + unit * of_scale + of_offset,
        for_x * inverse,
        reduce_sum(paired * inverse, layout.others),
    ]
    casts = [cast(d, like._dtype) for d, like in zip(found, forward.inputs, strict=False)]
    return [*casts, *[None] * (len(needs) - 3)]


def _declare(version: str, statistic: str, reserves: int) -> Op:
    types = {"T": FLOATS, statistic: FLOATS}
    attrs = {"epsilon": 1e-4, "data_format": "NHWC", "is_training": True}

    def spaces(first: int, count: int) -> str:
        return ", ".join(f"reserve_space_{first + i}: {statistic}" for i in range(count))

    def outputs(rule: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *inputs, **given: rule(*inputs, **given)[: 3 + reserves]

    def gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
        if upstream[0] is None:
            return [None] * 5
        x, scale = forward.inputs[:2]
        op, reserved = backward, list(forward.output[3:])
        if not forward.attrs["is_training"]:
            # In a function that TensorFlow runs, it does not always fill these outputs.
            reserved[:2] = forward.inputs[3:]
        if x._dtype is scale._dtype is dtypes.float64:
            op, reserved = REGISTRY["FusedBatchNormGrad"], reserved[:2]
        elif version:
            scale = cast(scale, dtypes.float32)  # The later versions take no other.
        given = {name: forward.attrs[name] for name in attrs}
        return [*op(upstream[0], x, scale, *reserved, **given)[:3], None, None]

    backward = Op(
        f"FusedBatchNormGrad{version}",
        f"y_backprop: T, x: T, scale: {'float32' if version else 'T'}, {spaces(1, reserves)}",
        f"x_backprop: T, scale_backprop: {statistic}, offset_backprop: {statistic}, "
        + spaces(reserves + 1, 2),
        types=types,
        attrs=attrs,
        kernel=_backward,
        shape=_backward_shapes,
        lower=_lower_backward,
        saves="y_backprop x scale reserve_space_1 reserve_space_2",
        gradient=_backward_gradient,
    )
    return Op(
        f"FusedBatchNorm{version}",
        ", ".join(
            ["x: T", *[f"{v}: {statistic}" for v in ("scale", "offset", "mean", "variance")]]
        ),
        f"y: T, batch_mean: {statistic}, batch_variance: {statistic}, {spaces(1, reserves)}",
        types=types,
        attrs={**attrs, "exponential_avg_factor": 1.0},
        kernel=outputs(_normalize),
        shape=outputs(_forward_shapes),
        lower=outputs(_lower),
        saves="x scale mean variance out",
        gradient=gradient,
    )


FusedBatchNorm = _declare("", "T", 2)
FusedBatchNormV2 = _declare("V2", "U", 2)
FusedBatchNormV3 = _declare("V3", "U", 3)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised `x`, and the running mean and unbiased variance after this batch."""
    if (mean is None or variance is None) and (not is_training or exponential_avg_factor != 1):
        raise ValueError("Inference and running averages need both `mean` and `variance`.")
    y, mean, variance, *_ = FusedBatchNormV3(
        x,
        scale,
        offset,
        [] if mean is None else mean,
        [] if variance is None else variance,
        epsilon=float(epsilon),
        exponential_avg_factor=float(exponential_avg_factor),
        data_format=data_format,
        is_training=as_flag(is_training, "is_training"),
    )
    return y, mean, variance
