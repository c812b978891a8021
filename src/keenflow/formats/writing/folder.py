"""Puts a SavedModel's files in place, so that the folder holds the old model or the new one."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from keenflow.formats import committed, files
from keenflow.formats.bundle.writer import link_or_copy, remove_old_shards
from keenflow.formats.model_names import ASSETS, BINARY_NAME, TEXT_NAME, VARIABLES_PREFIX

# What describes an earlier model, and would be wrong beside the new one.
_STALE = (TEXT_NAME, "fingerprint.pb", os.path.join("debug", "saved_model_debug_info.pb"))


def write_folder(
    folder: str, model: bytes, assets: Mapping[str, str], write_variables: Callable[[str], None]
) -> None:
    """`assets` has the source of each name. The folder and its other files are left alone."""
    folder = folder or os.curdir
    pending = os.path.join(folder, committed.NAME)
    staged, is_new = files.name_beside(pending), not os.path.lexists(folder)
    with files.reporting("write", folder):
        try:
            files.make_folders(os.path.join(staged, ASSETS))
            for name, source in assets.items():
                files.write_new(os.path.join(staged, ASSETS, name), [files.read(source)])
            files.write_new(os.path.join(staged, BINARY_NAME), [model])
            write_variables(os.path.join(staged, VARIABLES_PREFIX))
            with committed.turn_at(folder, alone=True):
                if committed.is_pending(folder):
                    _install(Path(pending))
                for name in (ASSETS, os.path.dirname(VARIABLES_PREFIX)):
                    files.make_folders(os.path.join(folder, name))
                os.rename(staged, pending)
                _install(Path(pending))
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    os.rmdir(folder)


def _install(pending: Path) -> None:
    """The graph comes last, since servers take it as the sign that a new model is whole."""
    folder = pending.parent
    with ExitStack() as stack:
        renames = {}
        for source in [*sorted(pending.glob("*/*")), pending / BINARY_NAME]:
            target = folder / source.relative_to(pending)
            renames[target] = stack.enter_context(files.temporary(str(target)))
            link_or_copy(str(source), renames[target])
        for target, link in renames.items():
            os.replace(link, target)
    remove_old_shards(str(folder / VARIABLES_PREFIX))
    for name in _STALE:
        (folder / name).unlink(missing_ok=True)
    # In one step, so that no reader finds a part of it.
    shutil.rmtree(pending.rename(files.name_beside(str(pending))), ignore_errors=True)
