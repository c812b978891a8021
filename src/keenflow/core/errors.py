"""TensorFlow's status codes and the error class of each."""

from typing import Any

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16


class OpError(Exception):
    """An op failed. The constructor's arguments are in TensorFlow's order."""

    error_code = UNKNOWN

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message, *args)
        # Only the base class is told its code, since each of the others has its own.
        if args and type(self) is OpError:
            self.error_code, args = args[0], args[1:]
        self.experimental_payloads = args[0] if args else {}
        self.node_def = node_def
        self.op = op
        self.message = message

    def __str__(self) -> str:
        return self.message


class CancelledError(OpError):
    """The operation was cancelled."""

    error_code = CANCELLED


class UnknownError(OpError):
    """The cause fits no other class."""

    error_code = UNKNOWN


class InvalidArgumentError(OpError):
    """An op got a shape, dtype, attribute or value that it cannot take."""

    error_code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """A time limit passed before the operation ended."""

    error_code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """An op, kernel, file or resource does not exist."""

    error_code = NOT_FOUND


class AlreadyExistsError(OpError):
    """The name is taken."""

    error_code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    error_code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory or another resource ran out."""

    error_code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """The runtime is not in the state that the operation needs."""

    error_code = FAILED_PRECONDITION


class AbortedError(OpError):
    """A concurrent action ended the operation."""

    error_code = ABORTED


class OutOfRangeError(OpError):
    """The operation went past the end of its input."""

    error_code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The operation is valid but not built."""

    error_code = UNIMPLEMENTED


class InternalError(OpError):
    """An invariant of the runtime is broken."""

    error_code = INTERNAL


class UnavailableError(OpError):
    """A device or worker cannot be reached at present."""

    error_code = UNAVAILABLE


class DataLossError(OpError):
    """Stored data is damaged."""

    error_code = DATA_LOSS


class UnauthenticatedError(OpError):
    """The caller has no valid credentials."""

    error_code = UNAUTHENTICATED


_CLASSES = {kind.error_code: kind for kind in OpError.__subclasses__()}


def of_code(code: int, message: str) -> OpError:
    """The error for a status that has come from C or from another process."""
    return _CLASSES.get(code, UnknownError)(None, None, message)


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a traced tensor for its value, as `if tensor:` does."""


def invalid(message: str) -> InvalidArgumentError:
    """The error for bad input. Dispatch adds the op's name to the message."""
    return InvalidArgumentError(None, None, message)


def again(error: OpError) -> OpError:
    """A copy to raise, so that a stored error gathers no tracebacks and keeps no frames alive."""
    copy = type(error).__new__(type(error))
    copy.args = error.args
    vars(copy).update(vars(error))
    return copy
