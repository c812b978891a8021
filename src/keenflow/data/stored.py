"""The stages that read files, and the one that keeps its rows in a file."""

import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core import errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.tensor_spec import TensorSpec
from keenflow.data import elements, pipeline, rearranging, stages
from keenflow.data.elements import Row
from keenflow.data.pipeline import Pipeline, Run, at_least
from keenflow.formats import file_ops, files, records, streams
from keenflow.formats.limits import MOST_LINE_BYTES
from keenflow.ops import csv_fields
from keenflow.ops.decoding import window_bits

_CACHE_SUFFIX = ".cache"


def matches(found: Row) -> Pipeline:
    patterns, paths = found
    if not paths.size:
        raise invalid(f"No file matches {', '.join(map(os.fsdecode, patterns.flat))}")
    return pipeline.slices([paths])


def read_all(
    names: Pipeline, cycle: int, compression: bytes, read: Callable[..., Iterator[Any]], *more: Any
) -> Pipeline:
    """`read(path, compression, *more)` yields a file's rows. `cycle` files take turns."""
    kind = compression.decode(errors="replace")
    window_bits(kind)

    def of_file(row: Row) -> Row:
        path = streams.local_path(row[0].item())
        return [stages.holding(Pipeline(lambda run: read(path, kind, *more)))]

    return stages.interleaved(stages.mapped(names, lambda run: of_file), cycle, 1)


def _row(data: bytes) -> Row:
    return (np.array(data, object),)


def lines(path: str, compression: str) -> Iterator[Row]:
    """As in TensorFlow, only a line feed ends a line, and every carriage return is dropped."""
    with streams.reading(path, compression) as file:
        for line in streams.lines(file, path):
            if line := line.replace(b"\r", b""):
                yield _row(line.removesuffix(b"\n"))


def framed_records(path: str, compression: str) -> Iterator[Row]:
    return map(_row, records.read_records(path, compression))


def fixed_records(path: str, compression: str, size: int, head: int, foot: int) -> Iterator[Row]:
    at_least(1, size, "record_bytes")
    at_least(0, head, "header_bytes")
    at_least(0, foot, "footer_bytes")
    with streams.reading(path, compression) as file:
        total = streams.known_size(file)
        if total and (total - head - foot) % size:
            raise invalid(f"{path} has {total - head - foot} bytes of records of {size} bytes each")
        whole = len(streams.read_up_to(file, head)) == head
        ahead = streams.read_up_to(file, foot)
        while len(data := streams.read_up_to(file, size)) == size:
            ahead += data
            yield _row(ahead[:size])
            ahead = ahead[size:]
        if data or len(ahead) < foot or not whole:
            raise files.damaged(path, "it ends within a record, its header or its footer")


def csv_rows(
    path: str,
    compression: str,
    defaults: Row,
    has_header: bool,
    delimiter: bytes,
    has_quotes: bool,
    missing: bytes,
    selected: Row,
    excluded: Row,
) -> Iterator[Row]:
    dialect = csv_fields.dialect(os.fsdecode(delimiter), has_quotes)
    wanted, unwanted = (set(each[0].tolist()) for each in (selected, excluded))

    def parse(numbered: tuple[int, bytes]) -> Row:
        try:
            fields = [
                field
                for place, field in enumerate(dialect.split(numbered[1]))
                if (place in wanted if wanted else place not in unwanted)
            ]
            if len(fields) != len(defaults):
                shown = f"{len(fields)}: {numbered[1]!r:.200}"
                raise invalid(f"Expected {len(defaults)} fields, but there are {shown}")
            found = csv_fields.columns([fields], defaults, os.fsdecode(missing))
        except errors.InvalidArgumentError as error:
            raise invalid(f"In line {numbered[0]} of {path}: {error}") from None
        return [column.reshape(()) for column in found]

    return map(parse, itertools.islice(_csv_records(path, compression, dialect), has_header, None))


def _csv_records(
    path: str, compression: str, dialect: csv_fields.Dialect
) -> Iterator[tuple[int, bytes]]:
    """Each record with the number of its first line. A quoted field may hold line breaks."""
    with streams.reading(path, compression) as file:
        # Latin-1 maps bytes to characters one to one, and text knows all three line ends.
        text = io.TextIOWrapper(file, "latin-1", newline="")
        numbered = enumerate((line.encode("latin-1") for line in streams.lines(text, path)), 1)
        for number, line in numbered:
            pieces, size, is_open = [line], len(line), dialect.is_open(line)
            while is_open and (line := next(numbered, (0, b""))[1]):
                if (size := size + len(line)) > MOST_LINE_BYTES:
                    what = f"the record with an open quote in line {number}"
                    raise streams.too_long(path, what, MOST_LINE_BYTES)
                pieces.append(line)
                is_open = dialect.is_open(b'"' + line)
            yield number, b"".join(pieces).removesuffix(b"\n").removesuffix(b"\r")


def cached(source: Pipeline, filename: bytes, parts: Sequence[TensorSpec]) -> Pipeline:
    """The file is a TFRecord file: the specs, and then every array, serialized."""
    if not filename:
        return rearranging.remember(source)
    path = streams.local_path(filename) + _CACHE_SUFFIX
    heading = ", ".join(x.dtype.name + shapes.show(elements.shape_of(x)) for x in parts).encode()

    def read() -> Iterator[Row]:
        found = records.read_records(path)
        if (stored := next(found, b"")) != heading:
            raise invalid(f"{path} caches {stored!r:.200}, not {heading!r}. Remove it")
        while group := list(itertools.islice(found, len(parts))):
            if len(group) < len(parts):
                raise files.damaged(path, "it ends within an element")
            yield list(map(file_ops.parsed, group, [part.dtype for part in parts]))

    def passes(run: Run) -> Iterator[Iterator[Row]]:
        if os.path.exists(path):
            yield read()
            return
        with files.temporary(path) as staged, records.TFRecordWriter(staged) as writer:
            is_whole, written = True, 0

            def note(row: Row) -> Row:
                nonlocal is_whole, written
                # A write that fails leaves a hole, and such a file must not become the cache.
                was_whole, is_whole = is_whole, False
                for array in row:
                    writer.write(file_ops.serialized(array))
                is_whole, written = was_whole, written + 1
                if written == source.count:
                    finish()
                return row

            def finish() -> None:
                nonlocal is_whole
                was_whole, is_whole = is_whole, False
                writer.close()
                if was_whole:
                    with files.reporting("write", path):
                        os.replace(staged, path)

            writer.write(heading)
            yield map(note, source.start(run))
            finish()

    return Pipeline(
        lambda run: itertools.chain.from_iterable(passes(run)), source.count, source.batch_size
    )
