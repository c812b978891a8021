"""The position of the greatest or least element along an axis.

The first of equal elements wins, and NaN loses to every number but the far infinity.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import accumulate, batching

__all__ = ["argmax", "argmin"]


def _check_scalar(dimension: Any) -> None:
    if dimension.shape not in (None, ()):
        raise invalid(f"The axis must be a scalar, not {shapes.show(dimension.shape)}")


def _shape(x: Operand, dimension: Operand, output_type: DType) -> Shape:
    _check_scalar(dimension)
    if x.shape is None:
        return None
    if not x.shape:
        return ()
    axis = None if dimension.value is None else dimension.value.tolist()
    if axis is None:
        return (None,) * (len(x.shape) - 1)
    axis = shapes.normalize_axis(int(axis), len(x.shape))
    return x.shape[:axis] + x.shape[axis + 1 :]


def _search(
    name: str, combiner: Literal["max", "min"], axes: frozenset[DType], outputs: frozenset[DType]
) -> Op:
    find: Any = np.ndarray.argmax if combiner == "max" else np.ndarray.argmin
    loser = -math.inf if combiner == "max" else math.inf

    def specialize(dimension: Array, output_type: DType) -> Callable[[Array], Any]:
        _check_scalar(dimension)
        axis, narrows = dimension.item(), output_type is not dtypes.int64

        def kernel(x: Array) -> Any:
            if not x.ndim or not x.size:
                _check_searchable(x.shape, axis)
            elif x.dtype.kind not in "iub":
                if x.dtype in accumulate.HALVES:
                    x = x.astype(np.float32)
                # NumPy's search stops at the first NaN, which makes it a quick test for one.
                if math.isnan(x.item(x.argmax())):
                    x = np.where(np.isnan(x), loser, x)
            found = find(x, axis)
            return found.astype(output_type._numpy) if narrows else found

        return kernel

    def lower(m: Builder, x: Term, dimension: Term, output_type: DType) -> Term:
        if not x.shape:
            raise NotLowered
        axis = shapes.normalize_axis(int(m.ints(dimension)[0]), len(x.shape))
        if x.shape[axis] == 0:
            raise NotLowered
        if x.dtype.is_floating:
            x = m.select(m.equal(x, x), x, loser)
        is_best = m.equal(x, m.reduce(combiner, x, [axis], keep_dims=True))
        beyond = m.literal(x.shape[axis], dtypes.int64)
        positions = m.select(is_best, m.iota(x.shape, axis, dtypes.int64), beyond)
        return m.cast(m.reduce("min", positions, [axis]), output_type)

    return Op(
        name,
        "input: T, dimension: Tidx",
        "output: output_type",
        types={"T": dtypes.REALS | {dtypes.bool}, "Tidx": axes, "output_type": outputs},
        attrs={"output_type": dtypes.int64},
        kernel=lambda x, dimension, output_type: specialize(dimension, output_type)(x),
        specialize=specialize,
        shape=_shape,
        lower=lower,
        gradient=not_differentiable,
        batch=batching.mapped(axes="dimension"),
    )


def _check_searchable(shape: tuple[int, ...], axis: int) -> None:
    if shape[shapes.normalize_axis(axis, len(shape))] == 0:
        raise invalid(f"Axis {axis} of the shape {shapes.show(shape)} is empty")


_SHORT_TOO = dtypes.INDICES | {dtypes.int16}
ArgMax = _search("ArgMax", "max", _SHORT_TOO, _SHORT_TOO | {dtypes.uint16})
ArgMin = _search("ArgMin", "min", dtypes.INDICES, dtypes.INDICES)


@functools.lru_cache(maxsize=128)
def _along(op: Op, axis: int, output_type: Any) -> fastpath.Unary:
    return fastpath.unary(op, to_tensor(axis), output_type=dtypes.as_dtype(output_type))


def _position(op: Op, x: Any, axis: Any, output_type: Any) -> Tensor:
    if output_type is None:
        output_type = dtypes.int64
    if axis is None or isinstance(axis, int | np.integer):
        return _along(op, int(axis or 0), output_type)(x)
    position: Tensor = op(x, axis, output_type=dtypes.as_dtype(output_type))
    return position


def argmax(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first greatest element along `axis`, which defaults to 0."""
    if type(axis) is int and output_type is dtypes.int64:
        return _along(ArgMax, axis, output_type)(input)
    if not isinstance(axis, int | np.integer | np.ndarray | TensorLike | None):
        raise TypeError(f"The axis of argmax must be an int or a tensor, not {axis!r}.")
    return _position(ArgMax, input, axis, output_type)


def argmin(
    input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The index of the first least element along `axis`, which defaults to 0."""
    if type(axis) is int and output_type is dtypes.int64:
        return _along(ArgMin, axis, output_type)(input)
    return _position(ArgMin, input, axis, output_type)
