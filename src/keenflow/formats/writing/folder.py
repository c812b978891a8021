"""Puts a SavedModel's files in place, so that the folder holds the old model or the new one."""

import glob
import os
from collections.abc import Callable, Mapping
from contextlib import suppress

from keenflow.formats import files, pending
from keenflow.formats.bundle.writer import BeforeCommit
from keenflow.formats.folder_locks import turn_at
from keenflow.formats.model_names import ASSETS, BINARY_NAME, TEXT_NAME, VARIABLES_PREFIX

# What describes an earlier model, and would be wrong beside the new one.
_STALE = (TEXT_NAME, "fingerprint.pb", os.path.join("debug", "saved_model_debug_info.pb"))


def write_folder(
    folder: str,
    model: bytes,
    assets: Mapping[str, str],
    write_variables: Callable[[str, BeforeCommit], None],
) -> None:
    """`assets` has the source of each name. Committing the variables commits the model."""
    folder = folder or os.curdir
    contents = {os.path.join(folder, ASSETS, name): files.read(x) for name, x in assets.items()}

    def write_others(digest: str) -> None:
        for path, data in contents.items():
            if not os.path.exists(path):
                files.replace(path, data)
            elif files.read(path) != data:
                files.replace(path + pending.MARK + digest, data)
        files.replace(os.path.join(folder, BINARY_NAME + pending.MARK + digest), model)

    with files.reporting("write", folder):
        files.make_folders(os.path.join(folder, ASSETS))
        with turn_at(folder, alone=True) as is_outermost:
            _settle(folder, is_outermost)
            try:
                write_variables(os.path.join(folder, VARIABLES_PREFIX), write_others)
            finally:
                _settle(folder, is_outermost)


def _settle(folder: str, drops_others: bool) -> None:
    """Names the pending files that count. The graph is last, since servers wait for it."""
    suffix = pending.suffix_in(folder)
    for stem in (os.path.join(ASSETS, "*"), BINARY_NAME):
        for name in glob.glob(f"{stem}{pending.PATTERN}", root_dir=folder, include_hidden=True):
            path = os.path.join(folder, name)
            # A save in a signal's handler may have come first.
            with suppress(FileNotFoundError):
                if suffix and name.endswith(suffix):
                    os.replace(path, path.removesuffix(suffix))
                elif drops_others:
                    os.remove(path)
    for name in _STALE if suffix else ():
        with suppress(FileNotFoundError):
            os.remove(os.path.join(folder, name))
