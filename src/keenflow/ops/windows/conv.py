"""The convolutions of `tf.nn`."""

import math
from collections.abc import Callable
from typing import Any

from keenflow.core import shapes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, indices, movement
from keenflow.ops.windows.arguments import Layout, layout
from keenflow.ops.windows.atrous import with_space_to_batch
from keenflow.ops.windows.conv_ops import DEPTHWISE, PLANAR, VOLUMETRIC


def _attrs(form: Layout, strides: Any, padding: Any, dilations: Any) -> dict[str, Any]:
    return {**form.attrs(strides, padding), "dilations": form.per_axis(dilations, "dilations")}


def _filter_for_op(form: Layout, filters: Any, x: Tensor) -> Tensor:
    w = to_tensor(filters, hint=x._dtype)
    return movement.expand_dims(w, 0) if form.spatial == 1 else w


def _over_batch_axes(op: Callable[[Tensor], Tensor], x: Tensor, inner: int) -> Tensor:
    """Runs `op` with all but the last `inner` axes joined into one."""
    if x._shape is None or len(x._shape) <= inner + 1:
        return op(x)
    sizes = _sizes(x)
    y = op(batching.reshaped(x, [math.prod(sizes[:-inner])], sizes[-inner:]))
    return batching.reshaped(y, sizes[:-inner], _sizes(y)[1:])


def _sizes(x: Tensor) -> list[Any]:
    """Each size as an int where it is known, else as a scalar tensor."""
    found = batching.sizes_of(x)
    return [found[axis] if size is None else size for axis, size in enumerate(x._shape or ())]


def _convolve(
    form: Layout, input: Any, filters: Any, strides: Any, padding: Any, dilations: Any
) -> Tensor:
    x = to_tensor(input)
    w, attrs = _filter_for_op(form, filters, x), _attrs(form, strides, padding, dilations)
    op = (VOLUMETRIC if form.spatial == 3 else PLANAR).op
    return _over_batch_axes(
        lambda images: form.run(lambda planes: op(planes, w, **attrs), images), x, form.spatial + 1
    )


def _convolution(spatial: int, default_format: str) -> Callable[..., Tensor]:
    def convolve(
        input: Any,
        filters: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = default_format,
        dilations: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """Correlates `input` with `filters`, which is `[*window, channels per group, outputs]`."""
        return _convolve(layout(spatial, data_format), input, filters, strides, padding, dilations)

    return convolve


conv2d = _convolution(2, "NHWC")
conv3d = _convolution(3, "NDHWC")


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates `input` with `filters`, which is `[width, channels per group, outputs]`."""
    return _convolve(layout(1, data_format), input, filters, stride, padding, dilations)


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of `filters`."""
    x = to_tensor(input)
    w = to_tensor(filters, hint=x._dtype)
    shape = x._shape if w._shape is None else w._shape
    if shape is None:
        raise ValueError("convolution needs to know the rank of `input` or of `filters`.")
    form = layout(len(shape) - 2, data_format)
    if min(max(form.per_axis(strides, "strides")), max(form.per_axis(dilations, "dilations"))) > 1:
        raise ValueError("convolution takes `strides` or `dilations` above 1, but not both.")
    return _convolve(form, x, w, strides, padding, dilations)


def atrous_conv2d(
    value: Any, filters: Any, rate: Any, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d` with the taps `rate` apart."""
    return convolution(value, filters, None, padding, None, rate)


def _transposed(spatial: int | None, default_format: str | None) -> Callable[..., Tensor]:
    def transpose(
        input: Any,
        filters: Any,
        output_shape: Any,
        strides: Any,
        padding: Any = "SAME",
        data_format: str | None = default_format,
        dilations: Any = None,
        name: str | None = None,
    ) -> Tensor:
        """The transpose of the convolution that takes a tensor of `output_shape` to `input`."""
        x, sizes = to_tensor(input), indices.as_tensor(output_shape)
        rank = shapes.element_count(sizes._shape) if spatial is None else spatial + 2
        if rank is None:
            raise ValueError("conv_transpose needs to know the length of `output_shape`.")
        form = layout(rank - 2, data_format)
        w, attrs = _filter_for_op(form, filters, x), _attrs(form, strides, padding, dilations)
        if form.spatial == 1:
            sizes = batching.joined(sizes[: form.first_spatial], [1], sizes[form.first_spatial :])
        op = (VOLUMETRIC if form.spatial == 3 else PLANAR).for_input
        return form.run(lambda planes: op(sizes, w, planes, **attrs), x)

    return transpose


conv1d_transpose = _transposed(1, "NWC")
conv2d_transpose = _transposed(2, "NHWC")
conv3d_transpose = _transposed(3, "NDHWC")
conv_transpose = _transposed(None, None)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: Any, padding: Any, name: str | None = None
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Filters each channel apart. `filter` is `[height, width, channels, outputs per channel]`."""
    form, x = layout(2, data_format), to_tensor(input)
    w, attrs = to_tensor(filter, hint=x._dtype), _attrs(form, strides, padding, dilations)
    rates = attrs["dilations"][form.first_spatial :][:2]
    is_dilated = min(rates) > 0 and 1 < math.prod(rates) == math.prod(attrs["dilations"])
    if not is_dilated or set(attrs["strides"]) != {1}:
        y: Tensor = DEPTHWISE.op(x, w, **attrs)
        return y

    # Where TensorFlow runs a saved model, its gradient of this op ignores the dilations.
    def undilated(parts: Tensor, spatial: int, padding: Any) -> Tensor:
        return depthwise_conv2d(parts, w, 1, padding, data_format)

    taps = _sizes(w) or batching.sizes_of(w)
    return with_space_to_batch(x, rates, padding, undilated, taps, data_format=data_format)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a 1 by 1 convolution that mixes the channels."""
    y = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    mixing = to_tensor(pointwise_filter, hint=y._dtype)
    mixing.shape.assert_is_compatible_with([1, 1, None, None])
    return conv2d(y, mixing, 1, "VALID", data_format)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its input."""
    attrs = _attrs(layout(2, data_format), strides, padding, dilations)
    y: Tensor = DEPTHWISE.for_input(input_sizes, filter, out_backprop, **attrs)
    return y


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` for its filter."""
    attrs = _attrs(layout(2, data_format), strides, padding, dilations)
    y: Tensor = DEPTHWISE.for_filter(input, filter_sizes, out_backprop, **attrs)
    return y
