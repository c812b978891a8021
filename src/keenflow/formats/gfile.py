"""`tf.io.gfile` on local paths."""

import errno
import io
import os
import shutil
import stat as modes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from keenflow.core import errors
from keenflow.formats.files import reporting
from keenflow.formats.streams import local_path, matching


class GFile:
    """A file that is opened at its first use. Text is UTF-8, and places count bytes."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._name, self._mode, self._path = name, mode, local_path(name)
        self._access = mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.invalid(f"The mode must be r, w or a, with + or b or both, not {mode!r}")
        self._file: Any = None

    @property
    def name(self) -> Any:
        return self._name

    @property
    def mode(self) -> str:
        return self._mode

    def _do(self, action: str, method: str, *arguments: Any) -> Any:
        if "+" not in self._access and (action == "read") != (self._access == "r"):
            raise errors.PermissionDeniedError(
                None, None, f"Cannot {action} {self._path} in the mode {self._mode!r}"
            )
        with reporting(action, self._path):
            if self._file is None:
                self._file = open(self._path, f"{self._access}b")  # noqa: SIM115
                # Opening it again after `close` must not erase what was written.
                self._access = {"w": "a", "w+": "r+"}.get(self._access, self._access)
            result = getattr(self._file, method)(*arguments)
        return result.decode() if isinstance(result, bytes) and "b" not in self._mode else result

    def _any(self, method: str, *arguments: Any) -> Any:
        return self._do("read" if self._access == "r" else "write", method, *arguments)

    def read(self, n: int = -1) -> Any:
        return self._do("read", "read", n)

    def readline(self) -> Any:
        """As in TensorFlow, a line has no carriage returns."""
        line = self._do("read", "readline")
        return line.replace(b"\r", b"") if isinstance(line, bytes) else line.replace("\r", "")

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        data = file_content.encode() if isinstance(file_content, str) else file_content
        self._do("write", "write", data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise errors.invalid(f"`whence` must be 0, 1 or 2, not {whence!r}")
        self._any("seek", offset, whence)

    def tell(self) -> int:
        return int(self._any("tell"))

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        self.flush()
        return stat(self._path).length

    def flush(self) -> None:
        if self._file is not None:
            self._any("flush")

    def close(self) -> None:
        try:
            if self._file is not None:
                self._any("close")
        finally:
            self._file = None

    def __iter__(self) -> "GFile":
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def __enter__(self) -> "GFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def _do(action: str, function: Callable[..., Any], path: Any, **options: Any) -> Any:
    with reporting(action, path := local_path(path)):
        return function(path, **options)


def exists(path: Any) -> bool:
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    return os.path.isdir(local_path(path))


def stat(path: Any) -> FileStatistics:
    found = _do("examine", os.stat, path)
    return FileStatistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


def listdir(path: Any) -> list[str]:
    if not isdir(path):
        raise errors.NotFoundError(None, None, f"There is no folder {local_path(path)}")
    return list(_do("list", os.listdir, path))


def glob(pattern: Any) -> list[str]:
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [path for each in patterns for path in matching(each)]


def join(path: Any, *paths: Any) -> str:
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def mkdir(path: Any) -> None:
    if not isdir(path):
        _do("make", os.mkdir, path)


def makedirs(path: Any) -> None:
    _do("make", os.makedirs, path or ".", exist_ok=True)


def remove(path: Any) -> None:
    _do("remove", os.remove, path)


def rmtree(path: Any) -> None:
    is_tree = isdir(path) and not os.path.islink(local_path(path))
    _do("remove", shutil.rmtree if is_tree else os.remove, path)


def _transfer(action: str, function: Any, source: Any, target: Any, overwrite: bool) -> None:
    source, target = local_path(source), local_path(target)
    with reporting(action, f"{source} to {target}"):
        if not overwrite and os.path.exists(target):
            raise OSError(errno.EEXIST, "The target exists, and `overwrite` is False")
        function(source, target)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    _transfer("copy", shutil.copyfile, src, dst, overwrite)


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    _transfer("rename", os.replace, src, dst, overwrite)


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[errors.OpError], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    def report(failure: OSError) -> None:
        if onerror is not None:
            onerror(errors.NotFoundError(None, None, f"Cannot list {failure.filename}: {failure}"))

    return os.walk(local_path(top), topdown, report, followlinks=True)


def get_registered_schemes() -> list[str]:
    return ["", "file"]
