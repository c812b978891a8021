"""The general path of every op: to the thread's context, then past the tapes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, errors, schema, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.state import local, quiet_numpy
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, wrap

if TYPE_CHECKING:
    from keenflow.core.op import Op

# Copied for each use: a kernel on this path may call back into keenflow, and a context cannot
# be entered twice.
_QUIET = quiet_numpy()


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


def execute(op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    """Sends an op to the thread's context. `inputs` is flat, and `attrs` is complete."""
    state = local.state
    if state.context is None:
        outputs = _execute_eagerly(op, inputs, attrs)
    else:
        outputs = state.context.execute(op, inputs, attrs)
    if state.watcher is not None:
        for tensor in inputs:
            if tensor._node is not None:
                state.watcher.record(op, inputs, attrs, outputs)
                break
    return outputs


def _execute_eagerly(op: "Op", inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    for tensor in inputs:
        if type(tensor) is not EagerTensor:
            raise TypeError(
                f"{tensor!r} is out of scope and cannot be an input of {op.name}: it belongs to a "
                "traced function. Return it from that function, or keep it in a variable."
            )
    input_dtypes = tuple([tensor._dtype for tensor in inputs])
    try:
        output_dtypes = op.output_dtypes(input_dtypes, attrs)
    except errors.OpError as error:
        raise name_op(error, op) from None
    arrays = [tensor._value for tensor in inputs]
    results = run_kernel(op, arrays, attrs, input_dtypes, output_dtypes)
    return list(map(wrap, results, output_dtypes))


def run_kernel(
    op: "Op",
    arrays: Sequence[Array],
    attrs: Mapping[str, Any],
    input_dtypes: Sequence[DType],
    output_dtypes: Sequence[DType],
) -> list[Array]:
    """Runs an op's NumPy kernel, and turns a failure into TensorFlow's error."""
    try:
        results = _QUIET.copy().run(op.kernel, *arrays, **attrs)
    except Exception as failure:
        raise _diagnose(op, list(map(ArrayOperand, arrays, input_dtypes)), attrs, failure) from None
    if op.single_output:
        return [np.asarray(results, output_dtypes[0]._numpy)]
    return [
        np.asarray(result, dtype._numpy)
        for result, dtype in zip(results or (), output_dtypes, strict=True)
    ]


def _diagnose(
    op: "Op", operands: Sequence[ArrayOperand], attrs: Mapping[str, Any], failure: Exception
) -> errors.OpError:
    """Validates late: only after a kernel fails does the shape rule look for the cause."""
    if isinstance(failure, errors.OpError):
        return name_op(failure, op)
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


def convert_inputs(op: "Op", arguments: Sequence[Any]) -> Sequence[Tensor]:
    """Makes tensors of the arguments. A plain value takes the dtype of a sibling before it."""
    for argument in arguments:
        if not isinstance(argument, Tensor):
            break
    else:
        return arguments
    try:
        args = schema.spread(op.inputs, len(arguments))
    except errors.OpError as error:
        raise name_op(error, op) from None
    seen: dict[str | DType, DType] = {}
    tensors = []
    for arg, argument in zip(args, arguments, strict=True):
        if isinstance(argument, TensorLike):
            tensor = argument._as_tensor()
        elif isinstance(arg.type, DType):
            tensor = to_tensor(argument, arg.type)
        elif arg.type in seen:
            tensor = to_tensor(argument, hint=seen[arg.type])
        else:
            tensor = to_tensor(argument)
            if tensor._shape == (0,) and op.types[arg.type] <= dtypes.INTEGERS:
                tensor = to_tensor(argument, dtypes.int32)
        seen.setdefault(arg.type, tensor._dtype)
        tensors.append(tensor)
    return tensors
