"""Files of models: errors that name the file and the cause, and writes that are whole or absent."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from keenflow.core import errors

# How much of a file's start `impostor` needs.
HEAD_BYTES = 64
LFS_POINTER = "a Git LFS pointer (`git lfs pull` fetches the real file)"

# The place and the bytes by which a file of another format is known.
_IMPOSTORS = (
    (0, b"version https://git-lfs", LFS_POINTER),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 file, such as a Keras .h5 file, which only Keras loads"),
    (0, b"PK\x03\x04", "a zip archive, such as a .keras file, which only Keras loads"),
    (4, b"TFL3", "a TensorFlow Lite model, which only LiteRT runs"),
)

_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY], errors.FailedPreconditionError),
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE], errors.ResourceExhaustedError
    ),
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
}


def impostor(head: bytes) -> str | None:
    """What a file that starts so really is, if it is often mistaken for a model's file."""
    return next((what for at, mark, what in _IMPOSTORS if head.startswith(mark, at)), None)


def damaged(path: str, cause: str) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"Cannot read {path}: {cause}")


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    """Raises the system's errors as TensorFlow's."""
    try:
        yield
    except OSError as failure:
        kind = _ERRORS.get(failure.errno or 0, errors.UnknownError)
        raise kind(None, None, f"Cannot {action} {path}: {failure.strerror or failure}") from None


def open_to_read(path: str) -> int:
    """A descriptor. Opening a pipe in a file's place does not block, and reading it fails."""
    with reporting("read", path):
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read(path: str) -> bytes:
    """No more than the size that the file states, so that a link to a device ends."""
    descriptor = open_to_read(path)
    try:
        with reporting("read", path), open(descriptor, "rb", closefd=False) as file:
            return file.read(os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def make_folders(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except FileExistsError as failure:
        raise NotADirectoryError(errno.ENOTDIR, f"{failure.filename} is not a directory") from None


def name_beside(path: str) -> str:
    return f"{path}.tmp-{os.urandom(6).hex()}"


@contextmanager
def temporary(path: str) -> Iterator[str]:
    """An unused name beside `path`. A file that still has that name afterwards is removed."""
    name = name_beside(path)
    try:
        yield name
    finally:
        with suppress(OSError):
            os.remove(name)


def write_new(path: str, parts: Iterable[Any]) -> None:
    """Writes buffers to a new file, and waits until the disk has them."""
    with open(path, "xb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())


def replace(path: str, data: bytes) -> None:
    """At every moment the file is the old one or the new one."""
    with reporting("write", path), temporary(path) as staged:
        write_new(staged, [data])
        os.replace(staged, path)
