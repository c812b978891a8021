"""Reads a table's entries from a text file, one to a line."""

import os

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.tensor import Array
from keenflow.ops.strings.numerals import parse


class TextFileIndex:
    """What a key or a value may be, other than the column of that number."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


def _lines(path: str, wanted: int) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        kinds = {
            FileNotFoundError: errors.NotFoundError,
            PermissionError: errors.PermissionDeniedError,
        }
        kind = kinds.get(type(error), errors.FailedPreconditionError)
        raise kind(None, None, f"Cannot read the vocabulary {path}: {error.strerror}") from None
    # As in TensorFlow, tokens are bytes, and only a line feed ends one.
    if b"\n" not in content and b"\r" in content[:-1]:
        raise invalid(f"The lines of {path} end in carriage returns alone. Use line feeds.")
    lines = content.replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if not lines:
        raise errors.OutOfRangeError(None, None, f"The vocabulary {path} is empty")
    if len(lines) < wanted:
        raise invalid(f"vocab_size is {wanted}, but {path} has only {len(lines)} lines")
    lines = lines[: wanted if wanted >= 0 else None]
    if not all(lines):
        raise invalid(f"Line {lines.index(b'') + 1} of {path} is empty")
    return lines


def _column(lines: list[bytes], index: int, dtype: DType, delimiter: bytes, offset: int) -> Array:
    if index == TextFileIndex.LINE_NUMBER:
        if dtype is not dtypes.int64:
            raise invalid(f"line numbers are int64, not {dtype.name}")
        return np.arange(len(lines)) + offset
    if index != TextFileIndex.WHOLE_LINE:
        fields = [line.split(delimiter, index + 1)[index : index + 1] for line in lines]
        if not all(fields):
            raise invalid(f"line {fields.index([]) + 1} has no column {index} by {delimiter!r}")
        lines = [field for (field,) in fields]
    if dtype is dtypes.string:
        return np.fromiter(lines, object, len(lines))
    numbers = parse(lines, dtype, ", on line {}")
    return numbers + offset if dtype is dtypes.int32 else numbers


def read(
    filename: bytes, columns: list[tuple[int, DType]], size: int, delimiter: bytes, offset: int
) -> list[Array]:
    """An array for each index and dtype in `columns`, from the first `size` lines or else all."""
    if len(delimiter) != 1 or min(index for index, _ in columns) < TextFileIndex.WHOLE_LINE:
        raise invalid("The delimiter must be one byte, and a column's index at least -2")
    path = os.fsdecode(filename)
    lines = _lines(path, size)
    try:
        return [_column(lines, index, dtype, delimiter, offset) for index, dtype in columns]
    except errors.InvalidArgumentError as error:
        raise invalid(f"In {path}: {error.message}") from None
