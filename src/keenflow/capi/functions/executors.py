"""Executors and cancellation."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from keenflow.capi import native
from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.runtime import CancellationManager, Context, Executor

export = Header("tensorflow/c/eager/c_api_experimental.h", __name__)

_MANAGER = "TFE_CancellationManager"
_TOKEN = f"{_MANAGER}* manager, TFE_CancellationToken token"


@export("""TFE_Executor* TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue,
    int in_flight_nodes_limit)""")
def new_executor(is_async: int, streams: int, limit: int) -> Executor:
    """Ops always go to workers in batches, whatever `enable_streaming_enqueue` says."""
    return Executor(bool(is_async), limit)


export.deleter("TFE_DeleteExecutor", "TFE_Executor")
export("bool TFE_ExecutorIsAsync(TFE_Executor* executor)")(lambda executor: executor.is_async)
export("void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status)")(
    Executor.wait
)
export("void TFE_ExecutorClearError(TFE_Executor* executor)")(Executor.clear_error)
export("void TFE_ContextSetExecutorForThread(TFE_Context* context, TFE_Executor* executor)")(
    Context.set_thread_executor
)


@export("TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context)")
def executor_of_thread(context: Context) -> Executor:
    """The caller deletes the result, which does not end the executor."""
    return context.executor


class _Manager(CancellationManager):
    """C names its callbacks by tokens, and can ask whether they are still running."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = itertools.count()
        self.by_token: dict[int, Callable[[], object]] = {}
        self.done = threading.Event()
        self._first = threading.Lock()
        self._canceller: int | None = None

    def start_cancel(self) -> None:
        if self._first.acquire(blocking=False):
            self._canceller = threading.get_ident()
            try:
                self.cancel()
            finally:
                self.done.set()

    def try_deregister(self, token: int) -> bool:
        callback = self.by_token.pop(token, None)
        return self.deregister(callback) if callback else not self.is_cancelled

    def deregister_and_wait(self, token: int) -> bool:
        in_time = self.try_deregister(token)
        if not in_time and self._canceller != threading.get_ident():
            self.done.wait()
        return in_time


export(f"{_MANAGER}* TFE_NewCancellationManager(void)")(_Manager)
export(f"void {_MANAGER}StartCancel({_MANAGER}* manager)")(_Manager.start_cancel)
export(f"bool {_MANAGER}IsCancelled({_MANAGER}* manager)")(lambda x: x.done.is_set())
export(f"bool {_MANAGER}IsCancelling({_MANAGER}* manager)")(
    lambda manager: manager.is_cancelled and not manager.done.is_set()
)
export(f"TFE_CancellationToken {_MANAGER}GetToken({_MANAGER}* manager)")(lambda x: next(x.tokens))
export(f"bool {_MANAGER}DeregisterCallback({_TOKEN})")(_Manager.deregister_and_wait)
export(f"bool {_MANAGER}TryDeregisterCallback({_TOKEN})")(_Manager.try_deregister)


@export(f"void TFE_DeleteCancellationManager(optional {_MANAGER}* manager)")
def delete_manager(manager: _Manager | None) -> None:
    """The callbacks that are still registered run first."""
    if manager is not None:
        native.taken(id(manager))
        if manager.by_token:
            manager.start_cancel()


@export(f"""bool {_MANAGER}RegisterCallback({_TOKEN}, const TFE_CancelCallback* callback,
    optional const char* callback_name)""")
def register_callback(manager: _Manager, token: int, given: Any, name: str | None) -> bool:
    """False if the manager is cancelled already. The name is only a label."""
    if not given.callback:
        raise errors.invalid("The callback is null")
    manager.try_deregister(token)
    manager.by_token[token] = lambda: given.callback(given.context)
    return manager.register(manager.by_token[token])
