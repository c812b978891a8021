"""Finds checkpoints, and reads their tensors by key."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from keenflow.core.dtypes import DType
from keenflow.core.tensor import wrap
from keenflow.formats.bundle.reader import BundleReader
from keenflow.formats.checkpoint_state import STATE_FILE, read_state
from keenflow.saving.checkpoint import as_path

_POLL_SECONDS = 1.0


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's list of checkpoints, or None if it has none."""
    return read_state(as_path(checkpoint_dir), latest_filename or STATE_FILE)


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    exists = state is not None and os.path.exists(f"{state.model_checkpoint_path}.index")
    return state.model_checkpoint_path if exists else None


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each new latest checkpoint. It ends after a wait of `timeout`, if `timeout_fn` agrees."""
    last, since = None, time.monotonic()
    while True:
        latest = latest_checkpoint(checkpoint_dir)
        if latest is not None and latest != last:
            last, due = latest, time.monotonic() + min_interval_secs
            yield latest
            time.sleep(max(due - time.monotonic(), 0))
        elif timeout is None or time.monotonic() + _POLL_SECONDS <= since + timeout:
            time.sleep(_POLL_SECONDS)
            continue
        elif timeout_fn is None or timeout_fn():
            return
        since = time.monotonic()


class CheckpointReader:
    """What `load_checkpoint` returns."""

    def __init__(self, prefix: str) -> None:
        self._reader = BundleReader(prefix)

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(stored.shape) for name, stored in self._reader.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: stored.dtype for name, stored in self._reader.tensors.items()}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return os.fsdecode(tensor_str) in self._reader.tensors

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        name = os.fsdecode(tensor_str)
        return wrap(self._reader.read(name), self._reader.tensors[name].dtype).numpy()

    def debug_string(self) -> bytes:
        described = self._reader.tensors.items()
        return os.fsencode("".join(f"{k} ({x.dtype.name}) {list(x.shape)}\n" for k, x in described))


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """Of a folder, its latest checkpoint."""
    path = as_path(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if os.path.isdir(path) else path
    if prefix is None:
        raise ValueError(f"Couldn't find a 'checkpoint' file or checkpoints in {path}.")
    return CheckpointReader(prefix)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """Each key with its shape."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
