"""The text file `checkpoint`, which lists the checkpoints of a folder."""

import os
from collections.abc import Sequence

from keenflow.core import errors
from keenflow.formats import files, messages
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models

STATE_FILE = "checkpoint"


def read_state(folder: str, name: str = STATE_FILE) -> Message | None:
    """With paths that lead from where `folder` does. None if there is no such file."""
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        return None
    text = files.read(path)
    try:
        state = messages.parse_text(models.CheckpointState, text)
    except errors.InvalidArgumentError as failure:
        what = files.impostor(text)
        raise files.damaged(path, f"it is {what}" if what else str(failure)) from None
    if not state.model_checkpoint_path:
        raise files.damaged(path, "it names no checkpoint")
    state.model_checkpoint_path = os.path.join(folder, state.model_checkpoint_path)
    paths = state.all_model_checkpoint_paths
    paths[:] = [os.path.join(folder, each) for each in paths]
    return state


def write_state(
    folder: str, prefixes: Sequence[str], timestamps: Sequence[float] = (), preserved: float = 0
) -> None:
    """The last prefix is the latest. Paths are relative, so that the folder can be moved."""
    from google.protobuf import text_format

    paths = [os.path.relpath(prefix, folder or ".") for prefix in prefixes]
    state = models.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=timestamps,
        last_preserved_timestamp=preserved,
    )
    files.replace(os.path.join(folder, STATE_FILE), text_format.MessageToString(state).encode())
