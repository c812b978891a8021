"""Whether ops and functions run eagerly."""

from contextlib import AbstractContextManager

from keenflow.core.state import local, switch_context

__all__ = ["executing_eagerly", "functions_run_eagerly", "init_scope", "run_functions_eagerly"]

tracing_enabled = True


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every `tf.function`, on all threads, call its Python function. It is for debugging."""
    global tracing_enabled
    tracing_enabled = not run_eagerly


def functions_run_eagerly() -> bool:
    return not tracing_enabled


def executing_eagerly() -> bool:
    """False while a function is being traced on this thread."""
    return local.state.context is None


def init_scope() -> AbstractContextManager[None]:
    """Runs the ops inside at once, out of the trace and unseen by tapes."""
    return switch_context(None)
