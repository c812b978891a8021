"""Runs an op's NumPy kernel, and works out TensorFlow's error if it fails."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keenflow.core import errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.state import quiet_numpy
from keenflow.core.tensor import Array

if TYPE_CHECKING:
    from keenflow.core.op import Op, Operand

# Copied for each use: a kernel on this path may call back into keenflow, and a context cannot
# be entered twice.
QUIET = quiet_numpy()


class ArrayOperand(NamedTuple):
    """An array, as shape rules see it."""

    value: Array
    dtype: DType

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def held(self) -> Shape:
        held: Shape = self.value.item().shape
        return held


def run_kernel(
    op: "Op",
    arrays: Sequence[Array],
    attrs: Mapping[str, Any],
    input_dtypes: Sequence[DType],
    output_dtypes: Sequence[DType],
) -> list[Array]:
    """Runs an op's NumPy kernel, and turns a failure into TensorFlow's error."""
    try:
        results = QUIET.copy().run(op.kernel, *arrays, **attrs)
        if op.single_output:
            return [np.asarray(results, output_dtypes[0]._numpy)]
        return [
            np.asarray(result, dtype._numpy)
            for result, dtype in zip(results or (), output_dtypes, strict=True)
        ]
    except Exception as failure:
        raise diagnose(op, arrays, attrs, input_dtypes, failure) from None


def diagnose(
    op: "Op",
    arrays: Sequence[Array],
    attrs: Mapping[str, Any],
    input_dtypes: Sequence[DType],
    failure: Exception,
) -> errors.OpError:
    """Validates late: only after a kernel fails does the shape rule look for the cause."""
    if isinstance(failure, errors.OpError):
        return name_op(failure, op)
    operands = list(map(ArrayOperand, arrays, input_dtypes))
    try:
        op.shape(*operands, **attrs)
    except errors.OpError as error:
        return name_op(error, op)
    given = ", ".join(f"{x.dtype.name}{shapes.show(x.shape)}" for x in operands)
    kind = errors.ResourceExhaustedError if isinstance(failure, MemoryError) else None
    error_class = kind or errors.InvalidArgumentError
    return name_op(error_class(None, None, f"Failed on the inputs ({given}): {failure}"), op)


def name_op(error: errors.OpError, op: "Op") -> errors.OpError:
    """The error with the op's name in its message, unless an inner op is named there."""
    if "[Op:" in error.message:
        return error
    return type(error)(None, None, f"{error.message} [Op:{op.name}]")


def foreseen(
    op: "Op", operands: Sequence["Operand"], attrs: Mapping[str, Any]
) -> tuple[tuple[DType, ...], Sequence[Shape]]:
    """The outputs' dtypes and shapes. Bad dtypes raise TypeError and bad shapes ValueError."""
    try:
        output_dtypes = op.output_dtypes(tuple([x.dtype for x in operands]), attrs)
    except errors.InvalidArgumentError as error:
        raise TypeError(name_op(error, op).message) from None
    try:
        found = op.shape(*operands, **attrs)
    except errors.InvalidArgumentError as error:
        raise ValueError(name_op(error, op).message) from None
    if op.single_output:
        return output_dtypes, [found]
    if len(found) != len(output_dtypes):
        counts = f"{len(output_dtypes)} dtypes and {len(found)} shapes"
        raise ValueError(f"The attributes give the outputs {counts} [Op:{op.name}]")
    return output_dtypes, found
