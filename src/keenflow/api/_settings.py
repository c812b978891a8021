"""The settings and facts that programs ask TensorFlow for before they start their work."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from keenflow.core import nest, precision, threads
from keenflow.core.contexts import current_context
from keenflow.function.polymorphic import function

# These cannot change a result, since there is no Grappler and no XLA. Programs read them back.
_kept: dict[str, Any] = {"jit": "", "inter_op": 0}
_optimizer_options: dict[str, Any] = {}


def enable_op_determinism() -> None:
    precision.settings = precision.settings._replace(deterministic=True)


def is_deterministic() -> bool:
    return precision.settings.deterministic


def enable_tensor_float_32_execution(enabled: bool) -> None:
    precision.settings = precision.settings._replace(tf32=bool(enabled))


def tensor_float_32_execution_enabled() -> bool:
    return precision.settings.tf32


def set_jit(enabled: bool | str) -> None:
    _kept["jit"] = "autoclustering" if enabled in (True, "autoclustering") else ""


def get_jit() -> str:
    return str(_kept["jit"])


def set_experimental_options(options: Mapping[str, Any]) -> None:
    if any(on and name.startswith("auto_mixed_precision") for name, on in options.items()):
        raise NotImplementedError("keenflow has no automatic mixed precision.")
    _optimizer_options.update(options)


def get_experimental_options() -> dict[str, Any]:
    return dict(_optimizer_options)


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """One op runs at a time, which is within any limit."""
    _kept["inter_op"] = threads.checked(num_threads)


def get_inter_op_parallelism_threads() -> int:
    return int(_kept["inter_op"])


def sync_devices() -> None:
    """Waits for the ops that are queued."""
    current_context().async_wait()


def xla_compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """Runs `computation` compiled. A single result comes back in a list."""
    results = function(computation, jit_compile=True)(*(inputs or ()))
    if results is None:
        return []
    is_flat = isinstance(results, list | tuple) and not any(map(nest.is_nested, results))
    return list(results) if is_flat else results if nest.is_nested(results) else [results]


@contextmanager
def jit_scope(
    compile_ops: bool = True, separate_compiled_gradients: bool = False
) -> Iterator[None]:
    """A hint that changes nothing, since whole functions are compiled."""
    yield
