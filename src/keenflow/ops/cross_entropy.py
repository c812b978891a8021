"""Cross-entropy losses on logits.

The softmax ones have a second output, the loss's derivative by the logits, which shares the
forward pass's exponentials and leaves one multiplication for the backward pass.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    accumulate,
    activations,
    batching,
    broadcasting,
    cast,
    comparison,
    creation,
    joining,
    measures,
    movement,
    reduce,
    softmax,
)

__all__ = [
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
]

_Upstream = Sequence[Tensor | None]


def _plus(total: Tensor | None, term: Tensor) -> Tensor:
    return term if total is None else total + term


# Labels as distributions


def _dense(logits: Array, labels: Array) -> Sequence[Array]:
    if logits.dtype in accumulate.HALVES:
        results = _dense(logits.astype(np.float32), labels.astype(np.float32))
        return [x.astype(logits.dtype) for x in results]
    if logits.shape != labels.shape:
        logits, labels = np.broadcast_arrays(logits, labels)
    if logits.ndim != 2:
        raise ValueError("not a matrix")
    if softmax.is_tame(logits):
        slopes = softmax.normalized_exp(logits)
        logs = np.log(slopes)
    else:
        slopes, logs = softmax.softmax_and_log(logits)
    logs *= labels
    # TensorFlow leaves this factor out, so its gradient is wrong unless the labels sum to 1.
    slopes *= softmax.row_sums(labels)
    slopes -= labels
    return 0 - softmax.row_sums(logs).ravel(), slopes


def _dense_shapes(logits: Operand, labels: Operand) -> list[Shape]:
    shape = shapes.broadcast(logits.shape, labels.shape)
    if shape is None:
        shape = (None, None)
    if len(shape) != 2:
        raise invalid(
            f"Logits of shape {shapes.show(logits.shape)} and labels of shape "
            f"{shapes.show(labels.shape)} must broadcast to a matrix"
        )
    return [shape[:1], shape]


def _lower_dense(m: Builder, logits: Term, labels: Term) -> list[Term]:
    shape = shapes.broadcast(logits.shape, labels.shape) or ()
    logits, labels = m.broadcast(logits, shape), m.broadcast(labels, shape)
    probabilities, logs = softmax.lower_softmax_and_log(m, logits)
    mass = m.reduce("add", labels, [1], keep_dims=True)
    return [0 - m.reduce("add", logs * labels, [1]), probabilities * mass - labels]


def _dense_gradient(forward: Forward, upstream: _Upstream, needs: Sequence[bool]) -> _Upstream:
    of_loss, of_slopes = upstream
    logits, labels = forward.inputs
    slopes = forward.output[1]
    for_logits = for_labels = None
    if needs[1] or of_slopes is not None:
        zeros = creation.zeros_like(slopes)
        logits, labels = logits + zeros, labels + zeros
    if of_loss is not None:
        column = movement.expand_dims(of_loss, -1)
        for_logits = column * slopes if needs[0] else None
        for_labels = -column * softmax.log_softmax(logits) if needs[1] else None
    if of_slopes is not None:
        probabilities = softmax.softmax(logits)
        if needs[0]:
            mass = reduce.reduce_sum(labels, -1, True)
            for_logits = _plus(for_logits, softmax.pull_back(of_slopes * mass, probabilities))
        if needs[1]:
            expected = reduce.reduce_sum(of_slopes * probabilities, -1, True)
            for_labels = _plus(for_labels, expected - of_slopes)
    return [
        None if gradient is None else broadcasting.unbroadcast(gradient, forward, position)
        for position, gradient in enumerate((for_logits, for_labels))
    ]


def _batch_dense(batch: batching.Batch) -> Any:
    if batch.shapes[0] != batch.shapes[1] or not shapes.is_known(batch.shapes[0]):
        logits, labels = batching.aligned(batch)
        both = logits + creation.zeros_like(labels), labels + creation.zeros_like(logits)
        batch = batch._replace(inputs=both, batched=[True] * 2, shapes=[batch.output_shapes[1]] * 2)
    return batching.folded()(batch)


SoftmaxCrossEntropyWithLogits = Op(
    "SoftmaxCrossEntropyWithLogits",
    "features: T, labels: T",
    "loss: T, backprop: T",
    types={"T": dtypes.FLOATS},
    kernel=_dense,
    shape=_dense_shapes,
    lower=_lower_dense,
    saves="features labels out",
    gradient=_dense_gradient,
    batch=_batch_dense,
)


# Labels as class numbers


def _sparse(logits: Array, labels: Array) -> Sequence[Array]:
    if logits.dtype in accumulate.HALVES:
        return [x.astype(logits.dtype) for x in _sparse(logits.astype(np.float32), labels)]
    rows, classes = logits.shape
    if labels.shape != (rows,):
        raise ValueError("one label for each row")
    if not classes:
        raise invalid(f"Logits of shape {shapes.show(logits.shape)} have no classes")
    if rows:
        for label in (labels.item(labels.argmin()), labels.item(labels.argmax())):
            if not 0 <= label < classes:
                raise invalid(f"The label {label} is outside the valid range [0, {classes})")
    logits = np.ascontiguousarray(logits)
    places = np.arange(0, logits.size, classes) + labels
    if softmax.is_tame(logits):
        slopes = softmax.normalized_exp(logits)
        chosen = slopes.take(places)
        logs = np.log(chosen)
    else:
        slopes, logs = softmax.softmax_and_log(logits)
        chosen, logs = slopes.take(places), logs.take(places)
    slopes.put(places, chosen - 1)
    return 0 - logs, slopes


def _sparse_shapes(logits: Operand, labels: Operand) -> list[Shape]:
    matrix = (None, None) if logits.shape is None else logits.shape
    if len(matrix) != 2 or not shapes.compatible(matrix[:1], labels.shape):
        raise invalid(
            f"The logits must be a matrix with a row for each label, but their shapes are "
            f"{shapes.show(logits.shape)} and {shapes.show(labels.shape)}"
        )
    rows = shapes.merge(matrix[:1], labels.shape) or ()
    return [rows, (*rows, matrix[1])]


def _lower_sparse(m: Builder, logits: Term, labels: Term) -> list[Term]:
    rows, classes = logits.shape
    if classes == 0:
        raise NotLowered
    m.check((labels >= 0) & (labels < m.literal(classes, labels.dtype)))
    is_label = m.equal(m.iota(logits.shape, 1, labels.dtype), m.reshape(labels, (rows, 1)))
    probabilities, logs = softmax.lower_softmax_and_log(m, logits)
    loss = 0 - m.reduce("add", m.select(is_label, logs, 0), [1])
    return [loss, m.select(is_label, probabilities - 1, probabilities)]


def _sparse_gradient(forward: Forward, upstream: _Upstream, needs: Sequence[bool]) -> _Upstream:
    of_loss, of_slopes = upstream
    gradient = None if of_loss is None else movement.expand_dims(of_loss, -1) * forward.output[1]
    if of_slopes is not None:
        gradient = _plus(gradient, softmax.pull_back(of_slopes, softmax.softmax(forward.inputs[0])))
    return [gradient, None]


SparseSoftmaxCrossEntropyWithLogits = Op(
    "SparseSoftmaxCrossEntropyWithLogits",
    "features: T, labels: Tlabels",
    "loss: T, backprop: T",
    types={"T": dtypes.FLOATS, "Tlabels": dtypes.INDICES},
    kernel=_sparse,
    shape=_sparse_shapes,
    lower=_lower_sparse,
    saves="features out",
    gradient=_sparse_gradient,
    batch=batching.folded(),
)


# The public functions


def _tensors(title: str, labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError(f"{title} needs both `labels` and `logits`.")
    return to_tensor(labels), to_tensor(logits)


def _as_matrix(x: Tensor) -> Tensor:
    """`x` with all but its last axis joined."""
    shape = x._shape
    if shape is not None and len(shape) == 2:
        return x
    if shape and shape[-1] is not None:
        rows = shapes.element_count(shape[:-1])
        return movement.reshape(x, (-1 if rows is None else rows, shape[-1]))
    sizes = measures.shape(x)
    return movement.reshape(x, joining.stack([reduce.reduce_prod(sizes[:-1]), sizes[-1]]))


def _row_shape(logits: Tensor) -> tuple[int, ...] | Tensor:
    if logits._shape is not None and None not in logits._shape[:-1]:
        return logits._shape[:-1]
    return measures.shape(logits)[:-1]


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: Any = -1, name: str | None = None
) -> Tensor:
    """`-sum(labels * log_softmax(logits))` along `axis`. Gradients flow to the labels too."""
    op = SoftmaxCrossEntropyWithLogits
    labels, logits = _tensors("softmax_cross_entropy_with_logits", labels, logits)
    labels = cast.cast(labels, logits._dtype)
    if logits._shape == () or labels._shape == ():
        raise invalid(f"The logits and labels must have an axis of classes [Op:{op.name}]")
    if not softmax.is_last_axis(axis, logits, op):
        return reduce.reduce_sum(labels * -softmax.log_softmax(logits, axis), axis)
    loss: Tensor = op(_as_matrix(logits), _as_matrix(labels))[0]
    rows = _row_shape(logits)
    if type(rows) is tuple and rows == loss._shape:
        return loss
    # This also fails if the op stretched one row of logits over several rows of labels.
    shaped = movement.reshape(loss, rows)
    is_vaguer = shaped._shape == (None,) and loss._shape != (None,)
    return movement.reshape(shaped, loss._shape) if is_vaguer else shaped


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """`-log_softmax(logits)` at each label, which is a class number along the last axis."""
    op = SparseSoftmaxCrossEntropyWithLogits
    labels, logits = _tensors("sparse_softmax_cross_entropy_with_logits", labels, logits)
    shape = logits._shape
    rows = None if shape is None else shape[:-1]
    if shape == () or not (rows == labels._shape or shapes.compatible(rows, labels._shape)):
        raise ValueError(
            f"{op.name} needs a label for each row of logits, but the labels have shape "
            f"{shapes.show(labels._shape)} and the logits {shapes.show(shape)}."
        )
    if rows is not None and len(rows) == 1:
        loss: Tensor = op(logits, labels)[0]
        return loss
    # Of labels whose shape is unknown, only those of the right one pass both steps.
    flat = movement.reshape(movement.broadcast_to(labels, _row_shape(logits)), (-1,))
    sizes = labels._shape if shapes.is_known(labels._shape) else measures.shape(labels)
    return movement.reshape(op(_as_matrix(logits), flat)[0], sizes)


@on_values
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The loss of each logit against the probability in `labels`, without overflow."""
    labels, logits = _tensors("sigmoid_cross_entropy_with_logits", labels, logits)
    if not shapes.compatible(labels._shape, logits._shape):
        raise ValueError(
            "sigmoid_cross_entropy_with_logits needs `labels` and `logits` of one shape, not "
            f"{shapes.show(labels._shape)} and {shapes.show(logits._shape)}."
        )
    # Each side of zero is one smooth formula; `relu` and `abs` would spoil the derivatives at 0.
    zero = creation.zeros((), logits._dtype)
    upper = comparison.greater_equal(logits, zero)
    tail = activations.softplus(comparison.where(upper, -logits, logits))
    return comparison.where(upper, logits, zero) - logits * labels + tail
