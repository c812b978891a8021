"""`tf.train.CheckpointManager`."""

import os
import time
from collections.abc import Callable
from typing import Any

from keenflow.formats.bundle.writer import remove_bundle
from keenflow.formats.checkpoint_state import read_state, write_state
from keenflow.saving.checkpoint import Checkpoint, CheckpointOptions, as_path


class CheckpointManager:
    """Numbers the checkpoints of a folder and deletes the old ones. It goes on after a restart."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"`max_to_keep` must be positive or None, not {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("A `checkpoint_interval` needs a `step_counter`.")
        self._checkpoint = checkpoint
        self._directory = as_path(directory)
        self._prefix = os.path.join(self._directory, checkpoint_name)
        self._max_to_keep = max_to_keep
        self._hours = keep_checkpoint_every_n_hours
        self._step_counter = step_counter
        self._interval = checkpoint_interval
        self._init_fn = init_fn
        self._last_step = last_checkpoint_step
        now, state = time.time(), read_state(self._directory)
        self._latest: str | None = state and state.model_checkpoint_path
        # Whatever is no newer than this is kept for good.
        self._preserved = now - 1 if state is None else min(state.last_preserved_timestamp, now)
        # The others, oldest first, with the time of each.
        self._managed: dict[str, float] = {}
        if state is not None:
            paths, times = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
            dated = zip(paths, [min(when, now) for when in times], strict=False)
            self._managed = {path: when for path, when in dated if when > self._preserved}

    @property
    def checkpoint(self) -> Checkpoint:
        return self._checkpoint

    @property
    def directory(self) -> str:
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """Those that it may yet delete, oldest first."""
        return list(self._managed)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """The new prefix, or None if `checkpoint_interval` steps have not passed."""
        step = self._step()
        if step is not None and self._last_step is not None:
            is_early = check_interval and step < self._last_step + (self._interval or 0)
            if is_early or step == self._last_step:
                return None
        count = self._checkpoint._count_save()
        number = count if checkpoint_number is None else int(checkpoint_number)
        prefix = self._checkpoint._write(f"{self._prefix}-{number}", options, self._record)
        self._last_step = step
        return prefix

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and returns its prefix, or else calls `init_fn`."""
        if self._latest is not None:
            self._checkpoint.restore(self._latest)
            self._last_step = self._step()
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        self._checkpoint.sync()

    def _step(self) -> int | None:
        return None if self._interval is None else int(self._step_counter)

    def _record(self, prefix: str) -> None:
        """Files are deleted only when the list on the disk no longer has them."""
        same = os.path.normpath(prefix)
        managed = {x: when for x, when in self._managed.items() if os.path.normpath(x) != same}
        managed[prefix] = time.time()
        preserved, expired = self._preserved, []
        for oldest in list(managed)[: -(self._max_to_keep or len(managed))]:
            when = managed.pop(oldest)
            if self._hours and when - self._hours * 3600 >= preserved:
                preserved = when
            else:
                expired.append(oldest)
        write_state(self._directory, list(managed), list(managed.values()), preserved)
        self._managed, self._preserved, self._latest = managed, preserved, prefix
        for each in expired:
            remove_bundle(each)
