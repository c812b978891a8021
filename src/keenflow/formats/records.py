"""TFRecord files. A record is its length and its bytes, each followed by a checksum."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from keenflow.core import errors
from keenflow.formats import files, streams
from keenflow.formats.bundle.encoding import checksum
from keenflow.formats.limits import MOST_RECORD_BYTES
from keenflow.ops.decoding import window_bits

_HEAD = struct.Struct("<QI")
_TAIL = struct.Struct("<I")
_COMPRESSIONS = {None: "", 0: "", 1: "ZLIB", 2: "GZIP", "": "", "ZLIB": "ZLIB", "GZIP": "GZIP"}


def framed(record: bytes) -> bytes:
    head = _HEAD.pack(len(record), checksum(struct.pack("<Q", len(record))))
    return b"".join([head, record, _TAIL.pack(checksum(record))])


def read_records(path: str, compression: str = "") -> Iterator[bytes]:
    offset = 0

    def damaged(state: str) -> errors.DataLossError:
        hint = "" if offset else ". Is it a TFRecord file, and is `compression_type` right?"
        return files.damaged(path, f"the record at byte {offset} is {state}{hint}")

    with streams.reading(path, compression) as file:
        while head := file.read(_HEAD.size):
            if len(head) < _HEAD.size:
                raise damaged("truncated")
            length, stated = _HEAD.unpack(head)
            if checksum(head[:8]) != stated:
                raise damaged("corrupted")
            if length > MOST_RECORD_BYTES:
                if (size := streams.known_size(file)) is None:
                    raise streams.too_long(path, f"the record at byte {offset}", MOST_RECORD_BYTES)
                if offset + length > size:
                    raise damaged("truncated")
            record, tail = streams.read_up_to(file, length), file.read(_TAIL.size)
            if len(tail) < _TAIL.size:
                raise damaged("truncated")
            if _TAIL.pack(checksum(record)) != tail:
                raise damaged("corrupted")
            yield record
            offset += _HEAD.size + length + _TAIL.size


@dataclass
class TFRecordOptions:
    """The compression of a `TFRecordWriter`, and zlib's settings for it."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.get_compression_type_string(self.compression_type)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        if kind not in _COMPRESSIONS:
            raise ValueError(f'The compression must be "GZIP", "ZLIB" or "", not {kind!r}.')
        return _COMPRESSIONS[kind]

    def _compressor(self) -> Any:
        bits = window_bits(self.get_compression_type_string(self))
        given: dict[str, Any] = {
            "wbits": bits if self.window_bits is None else self.window_bits,
            "level": self.compression_level,
            "method": self.compression_method,
            "memLevel": self.mem_level,
            "strategy": self.compression_strategy,
        }
        try:
            return bits and zlib.compressobj(**{k: x for k, x in given.items() if x is not None})
        except ValueError:
            raise errors.invalid(f"zlib does not take the settings {self}") from None


class TFRecordWriter:
    """Writes records to a new file, which is complete once it is closed."""

    _file: Any = None

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path = streams.local_path(path)
        self._compressor, self._flush_mode = options._compressor(), options.flush_mode
        with files.reporting("write", self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes | str):
            raise TypeError(f"A record is bytes, not a {type(record).__name__}.")
        data = framed(record.encode() if isinstance(record, str) else record)
        self._emit(data, self._flush_mode or zlib.Z_NO_FLUSH)

    def flush(self) -> None:
        self._emit(b"", zlib.Z_SYNC_FLUSH)
        with files.reporting("write", self._path):
            self._file.flush()

    def close(self) -> None:
        if self._file is not None and not self._file.closed:
            with files.reporting("write", self._path), self._file:
                self._emit(b"", zlib.Z_FINISH)

    def _emit(self, data: bytes, mode: int) -> None:
        if self._file.closed:
            raise errors.FailedPreconditionError(
                None, None, f"The writer of {self._path} is closed"
            )
        if self._compressor:
            data = self._compressor.compress(data) + self._compressor.flush(mode)
        with files.reporting("write", self._path):
            self._file.write(data)

    def __enter__(self) -> "TFRecordWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    __del__ = close
