"""Writes a checkpoint so that, at every moment, its prefix names the old one or the new one.

Renaming the index is the one step that commits. The index gives the number of shards, which is
part of their names. So to replace a checkpoint of one shard, the new data first goes in as the
first of two shards, and takes the usual name only when no index points to the old data.
"""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.formats import files, messages
from keenflow.formats.bundle.encoding import checksum, pack_strings
from keenflow.formats.bundle.reader import VERSION, BundleReader, digest, shard_path
from keenflow.formats.bundle.table import write_table
from keenflow.formats.model_messages import models
from keenflow.formats.tensors import shape_proto

_SHARDS = ".data-?????-of-?????"


# Takes the new checkpoint's digest.
BeforeCommit = Callable[[str], None] | None


def write_bundle(
    prefix: str, tensors: Iterable[tuple[str, Array, DType]], before_commit: BeforeCommit = None
) -> None:
    index = f"{prefix}.index"
    entries: dict[bytes, bytes] = {}
    with files.reporting("write", prefix), ExitStack() as stack:
        files.make_folders(os.path.dirname(prefix) or ".")
        data = stack.enter_context(files.temporary(prefix))
        files.write_new(data, _contents(tensors, entries))
        steps = [(data, 1)]
        if _has_one_shard(prefix):
            steps.insert(0, (stack.enter_context(files.temporary(prefix)), 2))
            _link_or_copy(data, steps[0][0])
        # All that needs room on the disk comes before the first rename.
        renames = []
        for shard, count in steps:
            staged = stack.enter_context(files.temporary(prefix))
            header = models.BundleHeaderProto(num_shards=count, version={"producer": VERSION})
            files.write_new(staged, [write_table({b"": messages.serialize(header), **entries})])
            renames += [(shard, shard_path(prefix, 0, count)), (staged, index)]
        if before_commit:
            before_commit(digest(entries))
        for source, target in renames:
            os.replace(source, target)
        _remove(set(_matching(prefix, _SHARDS)) - {shard_path(prefix, 0, 1)})


def remove_bundle(prefix: str) -> None:
    """The index goes first, so that what is left never looks like a checkpoint."""
    with files.reporting("remove", prefix):
        left_by_kills = _matching(prefix, ".tmp-*")
        _remove([f"{prefix}.index", *_matching(prefix, _SHARDS), *left_by_kills])


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        import shutil  # Only for file systems without hard links.

        shutil.copy2(source, target)


def _contents(
    tensors: Iterable[tuple[str, Array, DType]], entries: dict[bytes, bytes]
) -> Iterator[Any]:
    """The buffers of the shard. Fills in `entries` as it goes."""
    offset = 0
    for name, array, dtype in tensors:
        key = name.encode(errors="surrogateescape")
        if key in entries or key[:1] in (b"", b"\x00"):
            raise errors.invalid(f"A checkpoint cannot have the key {name!r}, or have it twice")
        if dtype not in dtypes.PLAIN:
            message = f"{name} is a {dtype.name}, which cannot be saved"
            raise errors.UnimplementedError(None, None, message)
        content: Any
        if dtype is dtypes.string:
            content, crc = pack_strings(array.ravel().tolist())
        else:
            content = array.ravel().view(np.uint8)
            crc = checksum(content)
        entry = models.BundleEntryProto(
            dtype=dtype.as_datatype_enum,
            shape=shape_proto(array.shape),
            offset=offset,
            size=len(content),
            crc32c=crc,
        )
        entries[key] = messages.serialize(entry)
        offset += len(content)
        yield content


def _has_one_shard(prefix: str) -> bool:
    try:
        return BundleReader(prefix).shard_count == 1
    except errors.OpError:
        return False


def _matching(prefix: str, pattern: str) -> list[str]:
    folder, name = os.path.split(prefix)
    found = glob.glob(glob.escape(name) + pattern, root_dir=folder or None)
    return [prefix + each[len(name) :] for each in found]


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.remove(path)
