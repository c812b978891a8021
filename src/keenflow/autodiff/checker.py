"""Derivatives by central differences, against which gradients are checked."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.autodiff.tape import GradientTape
from keenflow.core import dtypes, errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import arithmetic, comparison, creation, joining, movement, piecewise, reduce
from keenflow.ops.cast import cast

_RELATIVE_STEP = 1e-4
_JACOBIAN_STEP = 1 / 1024


def numerical_gradient(f: Callable[..., Any], inputs: Sequence[Any], index: int = 0) -> Tensor:
    """The gradient of the sum of all that `f(*inputs)` returns, for `inputs[index]`.

    Each element x moves by |x| * 1e-4 either way, or by 1e-4 if it is zero. It is written in ops,
    so it can be traced.
    """
    if not 0 <= index < len(inputs):
        raise errors.invalid(f"There is no input #{index} among {len(inputs)}")
    tensors = [to_tensor(x) for x in inputs]
    x = tensors[index]
    if x._dtype not in (dtypes.float32, dtypes.float64) or not shapes.is_known(x._shape):
        raise errors.invalid(
            "A numerical gradient needs a float32 or float64 input of a known shape, not "
            f"{x._dtype.name}{shapes.show(x._shape)}"
        )
    shape = x.shape.as_list()
    count = math.prod(shape)
    if not count:
        return creation.zeros_like(x)
    step = comparison.where(comparison.equal(x, 0), creation.ones_like(x), piecewise.abs(x))
    above, below = x + step * _RELATIVE_STEP, x - step * _RELATIVE_STEP

    def outputs(moved: Tensor, place: int) -> list[Tensor]:
        chosen = (np.arange(count) == place).reshape(shape)
        tensors[index] = comparison.where(chosen, moved, x)
        return [_wide(y) for y in nest.flatten(f(*tensors))]

    def rise(place: int) -> Tensor:
        # Subtracted before they are summed, so that the elements that stay cancel exactly.
        pairs = zip(outputs(above, place), outputs(below, place), strict=True)
        return arithmetic.add_n([reduce.reduce_sum(high - low) for high, low in pairs])

    rises = movement.reshape(joining.stack([rise(place) for place in range(count)]), shape)
    return cast(rises / (_wide(above) - _wide(below)), x._dtype)


def _wide(value: Any) -> Tensor:
    tensor = to_tensor(value)
    if tensor._dtype.is_complex:
        raise errors.invalid("A numerical gradient needs real outputs, but got a complex one")
    return cast(tensor, dtypes.float64)


def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[tuple[Array, ...], ...]:
    """The Jacobians of `f(*x)` for each input: those by the tape, and those by differences.

    Each has a row for each element of the result, and a column for each element of the input. A
    complex number counts as two elements.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(f"`x` must be a list or a tuple of the arguments of `f`, not {x!r}.")
    inputs = [to_tensor(value) for value in x]
    for tensor in inputs:
        if tensor._dtype not in dtypes.INEXACT:
            raise ValueError(f"Cannot differentiate for an input of dtype {tensor._dtype.name}.")
    with GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        y = to_tensor(f(*inputs))
    if y._dtype not in dtypes.INEXACT:
        raise ValueError(f"Cannot differentiate a result of dtype {y._dtype.name}.")
    step = _JACOBIAN_STEP if delta is None else delta
    rows = _reals(y).size
    by_tape = [_jacobian_by_tape(tape, y, tensor) for tensor in inputs]
    by_steps = [_jacobian_by_steps(f, inputs, place, rows, step) for place in range(len(inputs))]
    return (tuple(by_tape), tuple(by_steps)) if inputs else ()


def _reals(value: Any) -> Array:
    """A flat copy of the elements, with the parts of a complex number side by side."""
    tensor = to_tensor(value)
    return np.array(tensor).reshape(-1).view(tensor._dtype.real_dtype._numpy)


def _like(model: Tensor, reals: Array) -> Tensor:
    return to_tensor(reals.view(model._dtype._numpy).reshape(model.shape.as_list()))


def _jacobian_by_tape(tape: GradientTape, y: Tensor, x: Tensor) -> Array:
    outputs, elements = _reals(y), _reals(x)
    jacobian = np.zeros((outputs.size, elements.size), elements.dtype)
    for row in range(outputs.size):
        seed = (np.arange(outputs.size) == row).astype(outputs.dtype)
        gradient = tape.gradient(y, x, _like(y, seed))
        if gradient is not None:
            jacobian[row] = _reals(gradient)
    return jacobian


def _jacobian_by_steps(
    f: Callable[..., Any], inputs: list[Tensor], place: int, rows: int, step: float
) -> Array:
    elements = _reals(inputs[place])
    jacobian = np.zeros((rows, elements.size), elements.dtype)

    def moved(column: int, by: float) -> Array:
        changed = elements.copy()
        changed[column] += by
        return _reals(f(*inputs[:place], _like(inputs[place], changed), *inputs[place + 1 :]))

    with np.errstate(all="ignore"):
        for column in range(elements.size):
            jacobian[:, column] = (moved(column, step) - moved(column, -step)) / (2 * step)
    return jacobian
