"""Reads the tensors of a checkpoint. No size that the index states is trusted."""

import math
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.dtypes import DType
from keenflow.core.resources import aligned_empty
from keenflow.core.tensor import Array
from keenflow.formats import files, messages
from keenflow.formats.bundle.encoding import checksum, slice_key, unpack_strings
from keenflow.formats.bundle.table import read_table
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models
from keenflow.formats.tensors import read_dtype, read_shape

# The version of the bundle format.
VERSION = 1


class Stored(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{count:05}"


class BundleReader:
    """`tensors` describes what it holds, by name.

    The index is checked, and every shard's size, when it is made; a tensor's checksum when that is
    read. The shards stay open, so a later save to the same prefix does not disturb it.
    """

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._index_path = f"{prefix}.index"
        self._shards: dict[int, int] = {}
        self.close = weakref.finalize(self, _close, self._shards)
        data = _read_index(prefix)
        with _blaming(self._index_path):
            table = read_table(data)
            self.shard_count = _shard_count(table.pop(b"", None))
            self._entries = {
                key: messages.parse(models.BundleEntryProto, x) for key, x in table.items()
            }
            self.tensors = {
                key.decode(errors="surrogateescape"): _describe(entry)
                for key, entry in self._entries.items()
                if not key.startswith(b"\x00")
            }
            ends = self._shard_ends()
        for shard, end in ends.items():
            self._open(shard, end)

    def read(self, name: str) -> Array:
        """A new array."""
        if name not in self.tensors:
            raise errors.NotFoundError(
                None, None, f"Key {name} not found in checkpoint {self.prefix}"
            )
        dtype, shape = self.tensors[name]
        if dtype not in dtypes.PLAIN:
            message = f"{name} in {self.prefix} is a {dtype.name}, which cannot be read"
            raise errors.UnimplementedError(None, None, message)
        key = name.encode(errors="surrogateescape")
        if not self._entries[key].slices:
            return self._read_entry(name, self._entries[key])
        with _blaming(self._index_path, name):
            parts = self._slices(key, self.tensors[name])
            whole, covered = np.empty(shape, dtype._numpy), np.zeros(shape, bool)
        for region, entry in parts:
            whole[region], covered[region] = self._read_entry(name, entry), True
        if not covered.all():
            raise files.damaged(self._index_path, f"{name}: its slices do not cover it")
        return whole

    def _shard_ends(self) -> dict[int, int]:
        """How long each shard must be. Tensors do not overlap, so files bound the memory taken."""
        ends: dict[int, int] = {}
        whole = [entry for entry in self._entries.values() if not entry.slices]
        for entry in sorted(whole, key=lambda entry: entry.offset):
            dtype, shape = _describe(entry)
            count = math.prod(shape)
            if entry.size != count * dtype.size if dtype.size else entry.size < count:
                raise ValueError(f"a {dtype.name}{list(shape)} tensor has {entry.size} bytes")
            if not 0 <= entry.shard_id < self.shard_count:
                raise ValueError(f"a tensor is in shard {entry.shard_id} of {self.shard_count}")
            if entry.size:
                if entry.offset < ends.get(entry.shard_id, 0):
                    raise ValueError("its tensors overlap")
                ends[entry.shard_id] = entry.offset + entry.size
        return ends

    def _open(self, shard: int, end: int) -> None:
        path = shard_path(self.prefix, shard, self.shard_count)
        descriptor = self._shards[shard] = files.open_to_read(path)
        with files.reporting("read", path):
            size, head = os.fstat(descriptor).st_size, os.pread(descriptor, files.HEAD_BYTES, 0)
        # A string tensor may itself hold such a file, but a shard of the right size is no stand-in.
        if size != end and (what := files.impostor(head)):
            raise files.damaged(path, f"it is {what}")
        if size < end:
            raise files.damaged(path, f"it is cut off: it has {size} bytes of {end}")

    def _slices(self, key: bytes, stored: Stored) -> list[tuple[tuple[slice, ...], Message]]:
        parts = {}
        for piece in self._entries[key].slices:
            extents = [(x.start, x.length if x.HasField("length") else -1) for x in piece.extent]
            region = tuple(slice(at, None if n == -1 else at + n) for at, n in extents)
            shape = tuple(len(range(size)[x]) for size, x in zip(stored.shape, region, strict=True))
            own_key = slice_key(key, extents)
            entry = self._entries.get(own_key)
            if entry is None or entry.slices or _describe(entry) != (stored.dtype, shape):
                raise ValueError(f"its slice {extents} is missing or does not fit")
            parts[own_key] = region, entry
        if sum(math.prod(_describe(x).shape) for _, x in parts.values()) < math.prod(stored.shape):
            raise ValueError("its slices do not cover it")
        return list(parts.values())

    def _read_entry(self, name: str, entry: Message) -> Array:
        dtype, shape = _describe(entry)
        raw = aligned_empty((entry.size,), np.dtype(np.uint8))
        path = shard_path(self.prefix, entry.shard_id, self.shard_count)
        with files.reporting("read", path), _blaming(path, name):
            done = 0
            while done < entry.size:
                got = os.preadv(
                    self._shards[entry.shard_id], [raw[done:].data], entry.offset + done
                )
                if not got:
                    raise ValueError("the file is cut off")
                done += got
            if dtype is dtypes.string:
                flat, crc = unpack_strings(raw.tobytes(), math.prod(shape))
            else:
                # Compiled code relies on a bool being 0 or 1.
                flat = raw.astype(bool) if dtype is dtypes.bool else raw.view(dtype._numpy)
                crc = checksum(raw)
            if crc != entry.crc32c:
                raise ValueError("its checksum does not match, so the file is corrupt")
            return flat.reshape(shape)


def _read_index(prefix: str) -> bytes:
    path = f"{prefix}.index"
    if not os.path.exists(path) and os.path.isfile(prefix):
        with files.reporting("read", prefix), open(prefix, "rb") as file:
            what = files.impostor(file.read(files.HEAD_BYTES))
        hint = "not the prefix of a checkpoint, which is what its files have before `.index`"
        raise files.damaged(prefix, f"it is {what or hint}")
    data = files.read(path)
    if what := files.impostor(data):
        raise files.damaged(path, f"it is {what}")
    return data


def _shard_count(data: bytes | None) -> int:
    if data is None:
        raise ValueError("it has no header")
    header = messages.parse(models.BundleHeaderProto, data)
    if header.endianness:
        raise ValueError("it is big-endian")
    if header.version.min_consumer > VERSION or VERSION in header.version.bad_consumers:
        raise ValueError(f"it is in a newer format, version {header.version.producer}")
    return int(header.num_shards)


def _describe(entry: Message) -> Stored:
    shape = read_shape(entry.shape)
    if shape is None or None in shape:
        raise ValueError("a tensor's shape is unknown")
    return Stored(read_dtype(entry.dtype), shape)


@contextmanager
def _blaming(path: str, name: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, errors.InvalidArgumentError) as failure:
        raise files.damaged(path, f"{name}: {failure}" if name else str(failure)) from None
    except errors.UnimplementedError as failure:
        raise errors.UnimplementedError(None, None, f"Cannot read {path}: {failure}") from None


def _close(shards: dict[int, int]) -> None:
    while shards:
        os.close(shards.popitem()[1])
