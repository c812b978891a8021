"""The general path of every op: to the thread's context, then past the tapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import dtypes, errors, offload, placement, schema
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.kernels import name_op, run_kernel
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor, TensorLike, wrap

if TYPE_CHECKING:
    from keenflow.core.op import Op

# Each is shown the outputs of every op off the plain path, and may raise or add ops of its own.
output_checks: list[Callable[["Op", Sequence[Tensor]], None]] = []


def execute(op: "Op", inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    """Sends an op to the thread's context. `inputs` is flat, and `attrs` is complete."""
    if op.expand is not None:
        return op.expand(op, inputs, attrs)
    state = local.state
    if state.plain:
        outputs = _execute_on_host(op, inputs, attrs)
    else:
        outputs = (state.context or placement).execute(op, inputs, attrs)
        for check in output_checks:
            check(op, outputs)
    if state.watcher is not None:
        for tensor in inputs:
            if tensor._node is not None:
                state.watcher.record(op, inputs, attrs, outputs)
                break
    return outputs


def _execute_on_host(op: "Op", inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    for tensor in inputs:
        if type(tensor) is not EagerTensor:
            return placement.execute(op, inputs, attrs)
    input_dtypes = tuple([tensor._dtype for tensor in inputs])
    try:
        output_dtypes = op.output_dtypes(input_dtypes, attrs)
    except errors.OpError as error:
        raise name_op(error, op) from None
    arrays = [tensor._value for tensor in inputs]
    results = None
    for array in arrays:
        if array.size >= offload.LARGE:
            results = offload.results(op, arrays, attrs)
            break
    if results is None:
        results = run_kernel(op, arrays, attrs, input_dtypes, output_dtypes)
    return list(map(wrap, map(offload.notice, results), output_dtypes))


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
        elif arg.type in seen and not arg.is_mixed:
            tensor = to_tensor(argument, hint=seen[arg.type])
        else:
            tensor = to_tensor(argument)
            if tensor._shape == (0,) and op.types[arg.type] <= dtypes.INTEGERS:
                tensor = to_tensor(argument, dtypes.int32)
        seen.setdefault(arg.type, tensor._dtype)
        tensors.append(tensor)
    return tensors
