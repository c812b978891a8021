"""Softmax and its logarithm, and the pieces of them that the cross-entropies share."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import accumulate, batching, cast, movement, reduce, transcendental

__all__ = ["log_softmax", "softmax"]

# Within this bound no probability comes near the least float32, so logits need no shift.
_TAME = 30.0


def row_sums(x: Array) -> Any:
    return accumulate.total(x.shape, x.dtype, (-1,), True)(x)


def is_tame(logits: Array) -> bool:
    """Two searches of the whole array cost far less than the maxima of short rows."""
    if not logits.size:
        return False
    return bool(logits.item(logits.argmax()) < _TAME and logits.item(logits.argmin()) > -_TAME)


def normalized_exp(logits: Array) -> Array:
    powers: Array = np.exp(logits)
    powers /= row_sums(powers)
    return powers


def _shifted(logits: Array) -> Any:
    return logits - accumulate.largest(logits.shape, logits.dtype, (-1,), True)(logits)


def softmax_and_log(logits: Array) -> tuple[Array, Array]:
    """For any logits; the logarithm stays finite where a probability is too small to hold."""
    shifted = _shifted(logits)
    powers = np.exp(shifted)
    sums = row_sums(powers)
    powers /= sums
    shifted -= np.log(sums)
    return powers, shifted


def _softmax(logits: Array) -> Any:
    if logits.dtype in accumulate.HALVES:
        return accumulate.in_float32(_softmax, logits)
    _check_rank(logits)
    return normalized_exp(logits if is_tame(logits) else _shifted(logits))


def _log_softmax(logits: Array) -> Any:
    if logits.dtype in accumulate.HALVES:
        return accumulate.in_float32(_log_softmax, logits)
    _check_rank(logits)
    return np.log(normalized_exp(logits)) if is_tame(logits) else softmax_and_log(logits)[1]


def _check_rank(logits: Operand | Array) -> Shape:
    if logits.shape == ():
        raise invalid("The logits must have at least one axis, but their shape is []")
    return logits.shape


def lower_softmax_and_log(m: Builder, logits: Term) -> tuple[Term, Term]:
    last = [len(logits.shape) - 1]
    shifted = logits - m.reduce("max", logits, last, keep_dims=True)
    powers = m.exp(shifted)
    sums = m.reduce("add", powers, last, keep_dims=True)
    return powers / sums, shifted - m.log(sums)


def pull_back(g: Tensor, probabilities: Tensor) -> Tensor:
    """The gradient of the logits, from that of their softmax."""
    return (g - reduce.reduce_sum(g * probabilities, -1, True)) * probabilities


def _log_softmax_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    return [g - reduce.reduce_sum(g, -1, True) * transcendental.exp(forward.output)]


Softmax = Op(
    "Softmax",
    "logits: T",
    "softmax: T",
    types={"T": dtypes.FLOATS},
    kernel=_softmax,
    shape=_check_rank,
    lower=lambda m, logits: lower_softmax_and_log(m, logits)[0],
    saves="out",
    gradient=lambda forward, g, needs: [pull_back(g, forward.output)],
    batch=batching.mapped(),
)

LogSoftmax = Op(
    "LogSoftmax",
    "logits: T",
    "logsoftmax: T",
    types={"T": dtypes.FLOATS},
    kernel=_log_softmax,
    shape=_check_rank,
    lower=lambda m, logits: lower_softmax_and_log(m, logits)[1],
    saves="out",
    gradient=_log_softmax_gradient,
    batch=batching.mapped(),
)

_call_softmax = fastpath.unary(Softmax)
_call_log_softmax = fastpath.unary(LogSoftmax)


def is_last_axis(axis: Any, x: Tensor, op: Op) -> bool:
    """Whether `axis` is known to be the last of `x`. Rejects one known to be out of range."""
    if isinstance(axis, TensorLike):
        known = axis._as_tensor()._known
        axis = None if known is None else known.tolist()
        if axis is None:
            return False
    axis = operator.index(axis)
    if axis == -1 or x._shape is None:
        return bool(axis == -1)
    if not -len(x._shape) <= axis < len(x._shape):
        shape = shapes.show(x._shape)
        raise invalid(f"Axis {axis} is out of range for logits of shape {shape} [Op:{op.name}]")
    return bool(axis == len(x._shape) - 1)


def _along(op: Op, logits: Any, axis: Any) -> Tensor:
    x = to_tensor(logits)
    if is_last_axis(axis, x, op) or x._dtype not in dtypes.FLOATS:
        return (_call_softmax if op is Softmax else _call_log_softmax)(x)
    # Written out, it needs no transposes, and works for a rank or an axis that is unknown.
    wide = cast.cast(x, dtypes.float32) if x._dtype._numpy in accumulate.HALVES else x
    shifted = wide - reduce.reduce_max(movement.stop_gradient(wide), axis, True)
    powers = transcendental.exp(shifted)
    sums = reduce.reduce_sum(powers, axis, True)
    result = powers / sums if op is Softmax else shifted - transcendental.log(sums)
    return cast.cast(result, x._dtype)


def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to 1 along `axis`, which defaults to the last."""
    try:
        return _call_softmax(logits) if axis is None else _along(Softmax, logits, axis)
    except NotDense as refusal:
        return refusal.retry("softmax", logits, axis)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, finite even where that rounds to zero."""
    return _call_log_softmax(logits) if axis is None else _along(LogSoftmax, logits, axis)
