"""Puts a SavedModel's files in place, so that the folder holds the old model or the new one."""

import ctypes
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from keenflow.formats import files
from keenflow.formats.bundle.writer import link_or_copy
from keenflow.formats.model_names import ASSETS, BINARY_NAME, TEXT_NAME, VARIABLES_PREFIX

# What describes an earlier model, and would be wrong beside the new one.
_STALE = (TEXT_NAME, "fingerprint.pb", os.path.join("debug", "saved_model_debug_info.pb"))

_AT_WORKING_FOLDER, _EXCHANGE = -100, 2


def write_folder(
    folder: str, model: bytes, assets: Mapping[str, str], write_variables: Callable[[str], None]
) -> None:
    """`assets` has the source of each name. Other files in the folder stay.

    The model is made beside the folder, and the two are swapped. Where they cannot be, it is made
    in the folder, and its files take their names when all are written.
    """
    target = os.path.realpath(folder)
    with files.reporting("write", folder):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        staged = files.name_beside(target)
        try:
            if _stage(target, staged):
                _write_into(staged, model, assets, write_variables)
                if _swap(staged, target):
                    return
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        _write_into(target, model, assets, write_variables)


def _stage(target: str, staged: str) -> bool:
    """Makes `staged` a twin of the folder, of links. False if the two cannot be swapped."""
    if not os.path.lexists(target):
        return True
    is_in_use = os.path.commonpath([target, os.getcwd()]) == target or os.path.ismount(target)
    if is_in_use or not os.path.isdir(target) or not hasattr(ctypes.CDLL(None), "renameat2"):
        return False
    try:
        shutil.copytree(target, staged, symlinks=True, copy_function=link_or_copy)
    except OSError:
        return False
    return True


def _swap(staged: str, target: str) -> bool:
    if not os.path.lexists(target):
        os.rename(staged, target)
        return True
    here, old, new = _AT_WORKING_FOLDER, os.fsencode(target), os.fsencode(staged)
    return not ctypes.CDLL(None).renameat2(here, new, here, old, _EXCHANGE)


def _write_into(
    folder: str, model: bytes, assets: Mapping[str, str], write_variables: Callable[[str], None]
) -> None:
    """No file is written in place, since it may be a link to the old model's."""
    os.makedirs(os.path.join(folder, ASSETS), exist_ok=True)
    with ExitStack() as stack:
        renames = {}
        for name in [*[os.path.join(ASSETS, name) for name in assets], BINARY_NAME]:
            path = os.path.join(folder, name)
            staged = renames[path] = stack.enter_context(files.temporary(path))
            source = None if name == BINARY_NAME else assets[os.path.basename(name)]
            files.write_new(staged, [model if source is None else files.read(source)])
        write_variables(os.path.join(folder, VARIABLES_PREFIX))
        for path, staged in renames.items():
            os.replace(staged, path)
    for name in _STALE:
        with suppress(FileNotFoundError):
            os.remove(os.path.join(folder, name))
