"""Switches a thread between running its ops and queueing them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from keenflow.core import errors
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import current_context
from keenflow.core.executors import Executor
from keenflow.core.state import local


def get_synchronous_execution() -> bool:
    return not current_context().executor.is_async


def set_synchronous_execution(enable: bool | None) -> None:
    """Whether this thread's ops end before they return. A change first waits for queued ops."""
    context = current_context()
    asynchronous = enable is not None and not enable
    if context.executor.is_async != asynchronous:
        context.executor.wait()
        context.set_thread_executor(Executor(asynchronous))


@contextmanager
def async_scope() -> Iterator[None]:
    """Queues the ops inside. Leaving waits for them, and raises the error of one that failed.

    Ctrl-C cancels them. So does any other exception, if one may wait for an op that never came.
    """
    context = current_context()
    executor = context.executor if context.executor.is_async else Executor(asynchronous=True)
    outer, manager = local.state.cancellation, CancellationManager()
    linked = nullcontext() if outer is None else outer.on_cancel(manager.cancel)
    with context.executor_scope(executor), manager.scope(), linked:
        try:
            try:
                yield
            except Exception:
                if executor._may_block():
                    manager.cancel()
                executor._take_error()
                raise
            error = executor._take_error()
        except BaseException:
            manager.cancel()
            executor._take_error()
            raise
    if error is not None:
        raise errors.again(error)


def async_clear_error() -> None:
    """Lets this thread's executor take ops again after one has failed."""
    current_context().executor.clear_error()
