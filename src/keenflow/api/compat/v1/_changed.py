"""The version 1 functions that differ from their namesakes in version 2."""

from collections.abc import Callable
from typing import Any

import keenflow
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import comparison, gathering
from keenflow.ops.old_forms import Select

# Its namespaces load on first use.
tf: Any = keenflow


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Nothing is broadcast, and a vector of conditions chooses whole rows."""
    if x is None or y is None:
        return comparison.where(condition, x, y)
    if isinstance(y, Tensor) and not isinstance(x, Tensor):
        x = to_tensor(x, y.dtype)
    return Select(condition, x, y)


def _one_of(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    if value is not None and old_value is not None:
        raise ValueError(f"Give `{name}` or `{old_name}`, not both.")
    return old_value if value is None else value


def gather(
    params: Any,
    indices: Any,
    validate_indices: None = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    return gathering.gather(params, indices, validate_indices, axis, batch_dims)


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """As in TensorFlow, it is the variable that says whether its shape may change."""
    return ref.assign(value)


def assign_add(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ref.assign_add(value)


def assign_sub(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ref.assign_sub(value)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = "none",
) -> Any:
    options = gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    return tf.gradients(ys, xs, grad_ys, name, *options)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Any:
    return tf.math.in_top_k(targets, predictions, k)


def convolution(
    input: Any,
    filter: Any = None,
    padding: Any = "VALID",
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Any:
    filters = _one_of("filters", filters, "filter", filter)
    dilations = _one_of("dilations", dilations, "dilation_rate", dilation_rate)
    return tf.nn.convolution(input, filters, strides, padding, data_format, dilations)


def ctc_loss(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Any:
    """The labels are sparse, and the blank is the last class."""
    if not isinstance(labels, tf.SparseTensor):
        raise TypeError(f"`labels` must be a SparseTensor, not a {type(labels).__name__}.")
    logits = _one_of("logits", logits, "inputs", inputs)
    return tf.raw_ops.CTCLoss(
        inputs=logits if time_major else tf.transpose(logits, [1, 0, 2]),
        labels_indices=labels.indices,
        labels_values=labels.values,
        sequence_length=sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]


def sparse_concat(
    axis: Any,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: bool | None = None,
) -> Any:
    axis = _one_of("axis", axis, "concat_dim", concat_dim)
    return tf.sparse.concat(axis, sp_inputs, bool(expand_nonconcat_dim or expand_nonconcat_dims))


def random_normal_initializer(
    mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = "float32"
) -> Callable[..., Any]:
    return _initializer(tf.random.normal, mean, stddev, seed, dtype)


def random_uniform_initializer(
    minval: Any = 0.0, maxval: Any = None, seed: int | None = None, dtype: Any = "float32"
) -> Callable[..., Any]:
    return _initializer(tf.random.uniform, minval, maxval, seed, dtype)


def _initializer(draw: Any, first: Any, second: Any, seed: Any, own: Any) -> Callable[..., Any]:
    return lambda shape, dtype=None: draw(shape, first, second, dtype or own, seed)


def is_version_2() -> bool:
    return True
