"""Local paths as `tf.io` takes them, and files that may be compressed."""

import glob
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from keenflow.core import errors
from keenflow.formats import files
from keenflow.formats.limits import MOST_LINE_BYTES
from keenflow.ops.decoding import window_bits

_PIECE = 1 << 16
_LARGEST_READ = 1 << 24


def local_path(path: Any) -> str:
    name = os.fsdecode(path).removeprefix("file://")
    if "\0" in name:
        raise errors.invalid(f"A path cannot hold a null byte: {name!r:.200}")
    if re.match(r"[a-zA-Z][a-zA-Z0-9.]*://", name):
        raise errors.UnimplementedError(None, None, f"keenflow has only local files, not {name}")
    return name


def matching(pattern: Any) -> list[str]:
    """As a shell does it, but `*` matches a leading dot too."""
    spelled = re.sub(
        r"\\(.)|\[\^",
        lambda found: glob.escape(found[1]) if found[1] else "[!",
        local_path(pattern),
    )
    return sorted(glob.glob(spelled, include_hidden=True))


class _OwnOffset(io.FileIO):
    """The system's offset in a file is shared with a forked child, whose reads would move it."""

    _offset = 0

    def readinto(self, buffer: Any) -> int:
        if not self.seekable():
            return super().readinto(buffer)
        count = os.preadv(self.fileno(), [buffer], self._offset)
        self._offset += count
        return count


class _Inflating(io.RawIOBase):
    """Reads compressed streams that follow one another. It raises zlib.error for one cut off."""

    def __init__(self, file: BinaryIO, bits: int) -> None:
        self._file, self._bits = file, bits
        self._stream: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            stream = self._stream
            data = stream and (stream.unused_data if stream.eof else stream.unconsumed_tail)
            data = data or self._file.read(_PIECE)
            if stream is None or stream.eof:
                if not data:
                    return 0
                stream = self._stream = zlib.decompressobj(self._bits)
            if inflated := stream.decompress(data, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not data and not stream.eof:
                raise zlib.error("the compressed data is cut off")


@contextmanager
def reading(path: str, compression: str) -> Iterator[Any]:
    """The file's bytes after decompression, in pieces. Errors in the block name the file."""
    bits = window_bits(compression)
    with files.reporting("read", path), io.BufferedReader(_OwnOffset(path), _PIECE) as file:
        try:
            yield file if bits is None else io.BufferedReader(_Inflating(file, bits), _PIECE)
        except zlib.error as failure:
            raise files.damaged(path, f"it is not sound {compression}: {failure}") from None


def known_size(file: Any) -> int | None:
    """How many bytes what `reading` gave has, unless it is compressed or a pipe."""
    if isinstance(file.raw, _Inflating):
        return None
    found = os.fstat(file.fileno())
    return found.st_size if stat.S_ISREG(found.st_mode) else None


def too_long(path: str, what: str, limit: int) -> errors.OpError:
    message = f"Cannot read {path}: {what} has over {limit} bytes"
    return errors.ResourceExhaustedError(None, None, message)


def lines(file: Any, path: str) -> Iterator[Any]:
    while line := file.readline(MOST_LINE_BYTES + 1):
        if len(line) > MOST_LINE_BYTES:
            raise too_long(path, "a line", MOST_LINE_BYTES)
        yield line


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """Memory grows with what the file has, however large `count` is."""
    if count <= _LARGEST_READ:
        return file.read(count)
    pieces = []
    while count and (piece := file.read(min(count, _LARGEST_READ))):
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)
