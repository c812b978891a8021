"""The pools of `tf.nn`."""

from collections.abc import Callable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops.flags import as_flag
from keenflow.ops.results import named_results
from keenflow.ops.windows import pool_ops
from keenflow.ops.windows.arguments import Layout, layout
from keenflow.ops.windows.atrous import with_space_to_batch

_OPS = {
    "MAX": (pool_ops.MaxPool, pool_ops.MaxPool3D),
    "AVG": (pool_ops.AvgPool, pool_ops.AvgPool3D),
}


def _pool(kind: str, form: Layout, x: Tensor, ksize: Any, strides: Any, padding: Any) -> Tensor:
    op = _OPS[kind][form.spatial == 3]
    attrs = form.attrs(strides, padding, explicit="explicit_paddings" in op.attrs)
    window = form.per_axis(ksize, "ksize")
    return form.run(lambda planes: op(planes, ksize=window, **attrs), x)


def _pooling(kind: str, spatial: int | None, default_format: str | None) -> Callable[..., Tensor]:
    def pool(
        input: Any,
        ksize: Any,
        strides: Any,
        padding: Any,
        data_format: str | None = default_format,
        name: str | None = None,
    ) -> Tensor:
        """Reduces each window of `ksize`. Padding takes no part in a maximum or a mean."""
        x = to_tensor(input)
        shape = data_format if x._shape is None else x._shape
        if spatial is None and shape is None:
            raise ValueError("Pooling needs a `data_format`, or to know the rank of `input`.")
        form = layout(spatial or len(shape or ()) - 2, data_format)
        return _pool(kind, form, x, ksize, strides, padding)

    return pool


max_pool = _pooling("MAX", None, None)
max_pool1d = _pooling("MAX", 1, "NWC")
max_pool2d = _pooling("MAX", 2, "NHWC")
max_pool3d = _pooling("MAX", 3, "NDHWC")
avg_pool = _pooling("AVG", None, None)
avg_pool1d = _pooling("AVG", 1, "NWC")
avg_pool2d = _pooling("AVG", 2, "NHWC")
avg_pool3d = _pooling("AVG", 3, "NDHWC")


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The "MAX" or "AVG" of each window, whose taps may be `dilations` apart."""
    if pooling_type not in _OPS:
        raise ValueError(f"`pooling_type` must be 'MAX' or 'AVG', not {pooling_type!r}.")
    x, form = to_tensor(input), layout(len(window_shape), data_format)
    x.shape.assert_has_rank(form.spatial + 2)
    for given in (strides, dilations):
        if given is not None and len(given) != form.spatial:
            raise ValueError(f"Expected an entry for each of {form.spatial} axes, not {given!r}.")
    steps = form.per_axis(strides, "strides")
    windows = form.per_axis(window_shape, "window_shape")
    if any(step > window for step, window in zip(steps, windows, strict=True)):
        raise ValueError(f"The strides {strides} cannot exceed the window, {window_shape}.")
    if set(form.per_axis(dilations, "dilations")) == {1}:
        return _pool(pooling_type, form, x, window_shape, strides, padding)
    if padding != "VALID" or max(steps) > 1:
        raise ValueError("A dilated pool must have strides of 1 and 'VALID' padding.")

    def dense(parts: Tensor, spatial: int, padding: str) -> Tensor:
        return _pool(pooling_type, form, parts, window_shape, None, padding)

    return with_space_to_batch(x, dilations, padding, dense, data_format=data_format)


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> Any:
    """`max_pool2d`, and the flat index of each maximum within its image or within the batch."""
    if data_format != "NHWC":
        raise ValueError(f"max_pool_with_argmax takes only 'NHWC', not {data_format!r}.")
    form = layout(2, data_format)
    results = pool_ops.MaxPoolWithArgmax(
        input,
        ksize=form.per_axis(ksize, "ksize"),
        strides=form.per_axis(strides, "strides"),
        padding=padding,
        Targmax=dtypes.as_dtype(output_dtype),
        include_batch_in_index=as_flag(include_batch_in_index, "include_batch_in_index"),
    )
    return named_results(pool_ops.MaxPoolWithArgmax)(*results)
