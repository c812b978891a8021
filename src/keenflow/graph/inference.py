"""What can be known of an op's outputs before it runs: dtypes, shapes and small values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.dtypes import DType
from keenflow.core.kernels import foreseen, run_kernel
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.graph.ir import Value

# The most elements that are followed through a trace. It is enough for any shape or permutation.
SMALL = 128


def describe_array(array: Array, dtype: DType) -> Value:
    """The value that stands for an array in a graph."""
    if dtype is dtypes.resource:
        return Value(dtype, (), held=array.item().shape)
    is_followed = array.size <= SMALL and dtype is not dtypes.variant
    return Value(dtype, array.shape, array if is_followed else None)


def complete_value(value: Value) -> Array | None:
    """The elements, if every one of them is known."""
    known = value.value
    return known if known is not None and known.dtype == value.dtype._numpy else None


def infer(op: Op, inputs: Sequence[Value], attrs: Mapping[str, Any]) -> list[Value]:
    """The op's outputs. Bad dtypes raise TypeError and bad shapes ValueError, as in a trace."""
    output_dtypes, output_shapes = foreseen(op, inputs, attrs)
    outputs = [Value(*pair) for pair in zip(output_dtypes, output_shapes, strict=True)]
    if op.holds is not None:
        outputs[0].held = op.holds(**attrs)
    elif op.wraps is not None:
        outputs[0].held = op.wraps(*inputs, **attrs)
    elif output_dtypes == (dtypes.resource,) and inputs:
        outputs[0].held = inputs[0].held
    elif (
        not op.effects and dtypes.OPAQUE.isdisjoint(output_dtypes) and all(map(_is_small, outputs))
    ):
        for output, known in zip(outputs, _follow(op, inputs, attrs, outputs), strict=False):
            output.value = known
    return outputs


def try_kernel(
    op: Op,
    inputs: Sequence[Value],
    arrays: Sequence[Array],
    attrs: Mapping[str, Any],
    outputs: Sequence[Value],
) -> list[Array] | None:
    """Runs an op ahead of time. A failure gives None: it is reported when the function runs."""
    try:
        return run_kernel(op, arrays, attrs, [x.dtype for x in inputs], [y.dtype for y in outputs])
    except errors.OpError:
        return None


def _is_small(value: Value) -> bool:
    count = shapes.element_count(value.shape)
    return count is not None and count <= SMALL


def _follow(
    op: Op, inputs: Sequence[Value], attrs: Mapping[str, Any], outputs: Sequence[Value]
) -> Sequence[Array | None]:
    arrays = [array for value in inputs if (array := complete_value(value)) is not None]
    if len(arrays) == len(inputs):
        return try_kernel(op, inputs, arrays, attrs, outputs) or ()
    if op.partial is None or not all(value.dtype.is_integer for value in outputs):
        return ()
    try:
        found = op.partial(*inputs, **attrs)
    except errors.OpError:
        return ()
    if found is None:
        return ()
    parts = [found] if op.single_output else found
    return [_settle(part, value.dtype) for part, value in zip(parts, outputs, strict=True)]


def _settle(part: Any, dtype: DType) -> Array | None:
    """An array of `dtype` if no element is missing, and otherwise one of objects."""
    if part is None:
        return None
    array = np.asarray(part, object)
    if any(element is None for element in array.flat):
        return array
    try:
        return array.astype(dtype._numpy)
    except OverflowError:
        return None
