"""`tf.debugging.enable_check_numerics`: every op's float outputs are checked for Inf and NaN."""

from collections.abc import Sequence

from keenflow.core import dispatch, dtypes, state
from keenflow.core.devices import Kernel
from keenflow.core.locks import new_lock
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.ops.checks import CheckNumerics


class _OffTheShortPaths:
    """While there is any observer, all ops take the general path, where the check is."""

    def ran(self, kernel: Kernel, started_ns: int, ended_ns: int) -> None:
        pass


_OBSERVER = _OffTheShortPaths()
_switching = new_lock()


def _check(op: Op, outputs: Sequence[Tensor]) -> None:
    for place, output in enumerate(outputs):
        if op is not CheckNumerics and output._dtype in dtypes.FLOATS:
            message = f'Detected Infinity or NaN in output {place} of the op "{op.name}"'
            CheckNumerics(output._alias(None), message=message)


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Has an op raise when it gives Inf or NaN: eagerly, and in the functions traced from now on.

    The error names the op and holds no stack of its own, so the limits have nothing to cut.
    """
    with _switching:
        if _check not in dispatch.output_checks:
            dispatch.output_checks.append(_check)
            state.add_observer(_OBSERVER)


def disable_check_numerics() -> None:
    """Stops the checks, except in the functions that were traced with them."""
    with _switching:
        if _check in dispatch.output_checks:
            dispatch.output_checks.remove(_check)
            state.remove_observer(_OBSERVER)
