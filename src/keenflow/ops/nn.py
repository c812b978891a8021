"""The bias of a layer, and the penalty on its weights."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, broadcasting, cast, creation, ranges, reduce

__all__ = ["bias_add", "l2_loss"]

_CHANNEL_AXES = {"NHWC": -1, "NCHW": 1}


def _channel_axis(shape: Shape, data_format: str) -> int:
    if data_format not in _CHANNEL_AXES:
        raise invalid(f"The attribute data_format must be 'NHWC' or 'NCHW', not {data_format!r}")
    if shape is not None and len(shape) < 2:
        raise invalid(f"The input must have two axes or more, not {shapes.show(shape)}")
    return _CHANNEL_AXES[data_format]


def _other_axes(shape: Sequence[Any], data_format: str) -> tuple[int, ...]:
    channel = _channel_axis(tuple(shape), data_format) % len(shape)
    return (*range(channel), *range(channel + 1, len(shape)))


def _bias_add_kernel(data_format: str) -> Callable[[Array, Array], Any]:
    axis = _channel_axis(None, data_format)

    def kernel(value: Array, bias: Array) -> Any:
        if value.ndim < 2 or bias.shape != (value.shape[axis],):
            raise ValueError("the bias does not fit")
        return value + (bias if axis < 0 else bias.reshape((-1,) + (1,) * (value.ndim - 2)))

    return kernel


def _bias_add_shape(value: Operand, bias: Operand, data_format: str) -> Shape:
    axis = _channel_axis(value.shape, data_format)
    if bias.shape is not None and len(bias.shape) != 1:
        raise invalid(f"The bias must be a vector, not {shapes.show(bias.shape)}")
    if value.shape is None:
        return None
    sizes = list(value.shape)
    if not shapes.compatible((sizes[axis],), bias.shape):
        raise invalid(
            f"A bias of shape {shapes.show(bias.shape)} does not match the {sizes[axis]} channels "
            f"of an input of shape {shapes.show(value.shape)}"
        )
    if sizes[axis] is None and bias.shape is not None:
        sizes[axis] = bias.shape[0]
    return tuple(sizes)


def _lower_bias_add(m: Builder, value: Term, bias: Term, data_format: str) -> Term:
    trailing = len(value.shape) - 2 if data_format == "NCHW" else 0
    return value + m.reshape(bias, bias.shape + (1,) * trailing)


def _bias_add_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [g, _bias_grads[forward.attrs["data_format"]](g) if needs[1] else None]


def _channel_sums(x: Array, data_format: str) -> Any:
    axes = (0,) if x.ndim == 2 and data_format == "NHWC" else _other_axes(x.shape, data_format)
    return accumulate.total(x.shape, x.dtype, axes, False)(x)


def _channel_sums_shape(x: Operand, data_format: str) -> Shape:
    axis = _channel_axis(x.shape, data_format)
    return (None if x.shape is None else x.shape[axis],)


def _channel_sums_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    zeros = creation.zeros(broadcasting.input_shape(forward, 0), g._dtype)
    return [_bias_adds[forward.attrs["data_format"]](zeros, g)]


def _batch_bias_add(batch: batching.Batch) -> Any:
    bias, rank = batch.inputs[1], batch.rank(0)
    if batch.attrs["data_format"] == "NHWC":
        if not batch.batched[1]:
            return batch.run(*batch.inputs)
        before, after = rank - 1, 0
    else:
        before, after = 1, rank - 2
    rows = [batch.size if batch.batched[1] else 1]
    channels = [batch.sizes(0)[before]]
    sizes = rows, batching.ones(before), channels, batching.ones(after)
    return batch.inputs[0] + batching.reshaped(bias, *sizes)


def _batch_channel_sums(batch: batching.Batch) -> Tensor:
    x, rank = batch.inputs[0], batch.rank(0)
    if batch.attrs["data_format"] == "NHWC":
        return reduce.reduce_sum(x, ranges.range(1, rank))
    return reduce.reduce_sum(x, batching.joined([1], ranges.range(3, rank + 1)))


BiasAdd = Op(
    "BiasAdd",
    "value: T, bias: T",
    "output: T",
    types={"T": dtypes.NUMBERS},
    attrs={"data_format": "NHWC"},
    kernel=lambda value, bias, data_format: _bias_add_kernel(data_format)(value, bias),
    specialize=_bias_add_kernel,
    shape=_bias_add_shape,
    lower=_lower_bias_add,
    gradient=_bias_add_gradient,
    batch=_batch_bias_add,
)

BiasAddGrad = Op(
    "BiasAddGrad",
    "out_backprop: T",
    "output: T",
    types={"T": dtypes.NUMBERS},
    attrs={"data_format": "NHWC"},
    kernel=_channel_sums,
    shape=_channel_sums_shape,
    lower=lambda m, x, data_format: m.reduce("add", x, _other_axes(x.shape, data_format)),
    gradient=_channel_sums_gradient,
    batch=_batch_channel_sums,
)

_bias_adds = {layout: fastpath.binary(BiasAdd, data_format=layout) for layout in _CHANNEL_AXES}
_bias_grads = {layout: fastpath.unary(BiasAddGrad, data_format=layout) for layout in _CHANNEL_AXES}


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds the vector `bias` along the channels: the last axis, or the second for "NC..."."""
    if data_format is None:
        return _bias_adds["NHWC"](value, bias)
    if str(data_format).startswith("NC"):
        return _bias_adds["NCHW"](value, bias)
    if str(data_format).startswith("N") and data_format.endswith("C"):
        return _bias_adds["NHWC"](value, bias)
    raise ValueError(f"`data_format` must look like 'N...C' or 'NC...', not {data_format!r}.")


def _half_square_sum(x: Array) -> Any:
    if x.dtype in accumulate.HALVES:
        return accumulate.in_float32(_half_square_sum, x)
    squares = np.square(x).ravel()
    return accumulate.total(squares.shape, x.dtype, (0,), False)(squares) / 2


def _batch_l2_loss(batch: batching.Batch) -> Tensor:
    x = batch.inputs[0]
    wide = cast.cast(x, dtypes.float32) if x._dtype._numpy in accumulate.HALVES else x
    total = reduce.reduce_sum(wide * wide, ranges.range(1, batch.rank(0) + 1))
    return cast.cast(total / 2, x._dtype)


L2Loss = Op(
    "L2Loss",
    "t: T",
    "output: T",
    types={"T": dtypes.FLOATS},
    kernel=_half_square_sum,
    shape=lambda t: (),
    lower=lambda m, t: m.reduce("add", t * t, range(len(t.shape))) * 0.5,
    saves="t",
    gradient=lambda forward, g, needs: [forward.inputs[0] * g],
    batch=_batch_l2_loss,
)

_call_l2_loss = fastpath.unary(L2Loss)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return _call_l2_loss(t)
