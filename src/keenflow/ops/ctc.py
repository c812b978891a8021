"""The connectionist temporal classification loss (Graves et al., 2006)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import InvalidArgumentError, OpError, invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    comparison,
    gathering,
    indices,
    joining,
    measures,
    movement,
    ranges,
    softmax,
)
from keenflow.ops.cast import cast
from keenflow.ops.reduce import reduce_sum
from keenflow.ops.transcendental import log1p
from keenflow.ops.transposing import transpose


def logits_shape(logits: Any, lengths: Any) -> tuple[Any, ...]:
    """`[time, batch, classes]`, from anything that has a shape."""
    steps, batch, classes = with_rank(logits.shape, 3, "logits")
    require_shape(lengths.shape, (batch,), "sequence lengths")
    return (steps, *(shapes.merge((batch,), lengths.shape) or ()), classes)


def check_lengths(logits: Array, lengths: Array, too_long: type[OpError]) -> None:
    steps, _, classes = logits_shape(logits, lengths)
    if not classes:
        raise invalid("The logits have no classes")
    if lengths.min(initial=0) < 0:
        raise invalid(f"The sequence length {lengths.min()} is negative")
    if lengths.max(initial=0) > steps:
        message = f"The sequence length {lengths.max()} is over the logits' {steps} steps"
        raise too_long(None, None, message)


def _shapes(logits: Any, places: Any, labels: Any, lengths: Any, **attrs: Any) -> list[Shape]:
    shape = logits_shape(logits, lengths)
    require_shape(places.shape, (*with_rank(labels.shape, 1, "labels"), 2), "labels' indices")
    return [shape[1:2], shape]


def _states(rows: Array, labels: Array, batch: int, blank: int) -> tuple[Array, Array]:
    """Each row's labels with a blank around every one, and how many labels it has."""
    if rows.size and (rows[0] < 0 or rows[-1] >= batch or (np.diff(rows) < 0).any()):
        raise invalid(f"The labels' rows must be in order, and in [0, {batch})")
    if labels.size and not 0 <= labels.min() <= labels.max() < blank:
        raise invalid(
            f"Labels must be in [0, {blank}), but are in [{labels.min()}, {labels.max()}]"
        )
    counts = np.bincount(rows, minlength=batch)
    states = np.full((batch, 2 * counts.max(initial=0) + 1), blank)
    states[rows, 2 * (np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) + 1] = labels
    return states, counts


def _advanced(paths: Array, stay: Array, skip: Array) -> Array:
    """Log probabilities after a move by no state, by one or by two. 0 in a mask allows a move."""
    result: Array = paths + stay
    result[:, 1:] = np.logaddexp(result[:, 1:], paths[:, :-1])
    result[:, 2:] = np.logaddexp(result[:, 2:], paths[:, :-2] + skip)
    return result


def _occupancy(
    emitted: Array, states: Array, counts: Array, lengths: Array, merges: bool
) -> tuple[Array, Array]:
    """Each row's log likelihood, and the probability that it is in each state at each step."""
    number = np.arange(states.shape[1])
    is_blank = number % 2 == 0
    stay = np.where(is_blank | merges, 0, -np.inf)
    skip = np.where(~is_blank[2:] & ((states[:, 2:] != states[:, :-2]) | (not merges)), 0, -np.inf)
    paths = np.empty_like(emitted)
    current = np.where(number < 2, 0, -np.inf) + np.zeros(states.shape)
    for t, emission in enumerate(emitted):
        paths[t] = current + emission
        current = _advanced(paths[t], stay, skip)
    last = 2 * counts[:, None]
    ending = np.where((number == last) | (number == last - 1), 0, -np.inf)
    current = np.full(states.shape, -np.inf)
    for t in reversed(range(len(emitted))):
        current = np.where(lengths[:, None] == t + 1, ending, current)
        paths[t] += current
        current = _advanced((current + emitted[t])[:, ::-1], stay[::-1], skip[:, ::-1])[:, ::-1]
    likelihood = np.logaddexp.reduce(paths[0], 1)
    return likelihood, np.exp(paths - np.where(likelihood == -np.inf, 0, likelihood)[:, None])


def _loss(
    logits: Array,
    places: Array,
    labels: Array,
    lengths: Array,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> list[Array]:
    _shapes(logits, places, labels, lengths)
    check_lengths(logits, lengths, InvalidArgumentError)
    (steps, batch, classes), rows = logits.shape, places[:, 0]
    if preprocess_collapse_repeated and rows.size:
        kept = np.append(True, (np.diff(rows) != 0) | (np.diff(labels) != 0))
        rows, labels = rows[kept], labels[kept]
    states, counts = _states(rows, labels, batch, classes - 1)
    too_long = (counts > lengths) & (lengths > 0)
    if too_long.any() and not ignore_longer_outputs_than_inputs:
        row = too_long.argmax()
        raise invalid(f"Row {row} has {counts[row]} labels, but only {lengths[row]} steps")
    lengths = np.where(too_long, 0, lengths)
    live = (np.arange(steps)[:, None] < lengths)[..., None]
    if not live.any():
        return [np.zeros(batch), np.zeros_like(logits)]
    shifted = np.where(live, logits - logits.max(2, keepdims=True), 0)
    slopes = np.exp(shifted)
    totals = slopes.sum(2, keepdims=True)
    emitted = np.take_along_axis(shifted, states[None], 2) - np.log(totals, dtype=np.float64)
    likelihood, occupancy = _occupancy(emitted, states, counts, lengths, ctc_merge_repeated)
    flat = np.arange(steps * batch).reshape(steps, batch, 1) * classes + states
    slopes /= totals
    slopes -= np.bincount(flat.ravel(), occupancy.ravel(), logits.size).reshape(logits.shape)
    return [np.where(lengths > 0, -likelihood, 0), slopes * live]


def _gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> indices.Gradients:
    if upstream[1] is not None:
        raise LookupError("The second derivative of CTCLoss is not built")
    return [upstream[0][:, None] * forward.output[1], None, None, None]


CTCLoss = Op(
    "CTCLoss",
    "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32",
    "loss: T, gradient: T",
    types={"T": dtypes.WIDE_FLOATS},
    attrs={
        "preprocess_collapse_repeated": False,
        "ctc_merge_repeated": True,
        "ignore_longer_outputs_than_inputs": False,
    },
    kernel=_loss,
    shape=_shapes,
    saves="out",
    gradient=_gradient,
)


def _sparse_loss(labels: Any, logits: Tensor, lengths: Tensor, blank: Any) -> Tensor:
    """The op's blank is its last class."""
    parts = logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]
    values = cast(labels.values, dtypes.int32)
    values = comparison.where(values < blank, values, values - 1)
    loss: Tensor = CTCLoss(joining.concat(parts, 2), labels.indices, values, lengths)[0]
    return loss


def _dense_loss(
    labels: Tensor, counts: Tensor, logits: Tensor, lengths: Tensor, blank: Any
) -> Tensor:
    """Here a label may be any class, so the op's blank is a copy of the blank's logit."""
    places = comparison.where(ranges.range(measures.shape(labels)[1]) < counts[:, None])
    flat = places[:, 0] * measures.shape(labels, dtypes.int64)[1] + places[:, 1]
    values = gathering.gather(movement.reshape(labels, [-1]), flat)
    extended = joining.concat([logits, logits[:, :, blank : blank + 1]], 2)
    loss = CTCLoss(extended, places, values, lengths, ignore_longer_outputs_than_inputs=True)[0]
    # The copy has added the blank's probability to the sum that normalises each step.
    live = ranges.range(measures.shape(logits)[0])[:, None] < lengths
    blanks = softmax.softmax(comparison.where(live[:, :, None], logits, 0))[:, :, blank]
    excess = reduce_sum(comparison.where(live, log1p(blanks), 0), 0)
    return comparison.where(counts > lengths, math.inf, loss - excess)


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Minus the log probability of each row's labels, summed over their alignments in time.

    `unique` only speeds up TensorFlow's own algorithm. Labels that cannot fit give infinity.
    """
    is_sparse = hasattr(labels, "dense_shape")
    if is_sparse and blank_index is None:
        raise ValueError("ctc_loss needs `blank_index` when the labels are sparse.")
    given = to_tensor(logits)
    x = cast(given, dtypes.float32) if given._dtype.size == 2 else given
    x = x if logits_time_major else transpose(x, [1, 0, 2])
    blank = cast(to_tensor(0 if blank_index is None else blank_index), dtypes.int32)
    blank = comparison.where(blank < 0, blank + measures.shape(x)[2], blank)
    lengths = cast(logit_length, dtypes.int32)
    if is_sparse:
        return cast(_sparse_loss(labels, x, lengths, blank), given._dtype)
    labels, counts = cast(labels, dtypes.int32), cast(label_length, dtypes.int32)
    return cast(_dense_loss(labels, counts, x, lengths, blank), given._dtype)
