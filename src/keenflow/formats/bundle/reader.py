"""Reads the tensors of a checkpoint. No size that the index states is trusted."""

import math
import os
import weakref
from collections.abc import Iterator, Mapping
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
DIGEST_LENGTH = 16

# A part of a tensor. With no slices, it is the whole.
Region = tuple[slice, ...]


class Stored(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{count:05}"


def region_of(spec: str) -> Region:
    """`"10 4 0,5:-"` is the first 5 rows of a 10 by 4 tensor, and `""` is the whole."""
    extents = [x.partition(",") for x in spec.rpartition(" ")[2].split(":") if x]
    return tuple(slice(int(at), int(at) + int(n)) if n else slice(None) for at, _, n in extents)


def digest(entries: Mapping[bytes, bytes]) -> str:
    """It tells checkpoints apart, since each entry has its tensor's checksum."""
    import hashlib  # Loading a model does not need it.

    listed = sorted(pair for pair in entries.items() if pair[0])
    return hashlib.sha256(repr(listed).encode()).hexdigest()[:DIGEST_LENGTH]


def read_digest(prefix: str) -> str:
    data = _read_index(prefix)
    with _blaming(f"{prefix}.index"):
        return digest(read_table(data))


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

    def read(self, name: str, region: Region = ()) -> Array:
        """A new array. A region that was stored as a slice is read without the others."""
        if name not in self.tensors:
            raise errors.NotFoundError(
                None, None, f"Key {name} not found in checkpoint {self.prefix}"
            )
        dtype, shape = self.tensors[name]
        if dtype not in dtypes.PLAIN:
            message = f"{name} in {self.prefix} is a {dtype.name}, which cannot be read"
            raise errors.UnimplementedError(None, None, message)
        key = name.encode(errors="surrogateescape")
        if region:
            entry = self._stored_slice(key, self.tensors[name], region)
            return (
                self.read(name)[region].copy() if entry is None else self._read_entry(name, entry)
            )
        if not self._entries[key].slices:
            return self._read_entry(name, self._entries[key])
        with _blaming(self._index_path, name):
            parts = self._slices(key, self.tensors[name])
            whole, covered = np.empty(shape, dtype._numpy), np.zeros(shape, bool)
        for part, entry in parts:
            whole[part], covered[part] = self._read_entry(name, entry), True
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

    def _stored_slice(self, key: bytes, stored: Stored, region: Region) -> Message | None:
        if len(region) != len(stored.shape):
            return None
        shape = tuple(len(range(size)[x]) for size, x in zip(stored.shape, region, strict=True))
        entry = self._entries.get(slice_key(key, _extents(region)))
        fits = entry is not None and not entry.slices and _describe(entry) == (stored.dtype, shape)
        return entry if fits else None

    def _slices(self, key: bytes, stored: Stored) -> list[tuple[Region, Message]]:
        parts = {}
        for piece in self._entries[key].slices:
            extents = [(x.start, x.length if x.HasField("length") else -1) for x in piece.extent]
            region = tuple(slice(at, None if n == -1 else at + n) for at, n in extents)
            if (entry := self._stored_slice(key, stored, region)) is None:
                raise ValueError(f"its slice {extents} is missing or does not fit")
            parts[tuple(extents)] = region, entry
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


def _extents(region: Region) -> list[tuple[int, int]]:
    return [(x.start or 0, -1 if x.stop is None else x.stop - x.start) for x in region]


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
