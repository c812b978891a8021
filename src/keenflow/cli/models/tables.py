"""Reads inputs from a CSV file, in which a row is an example."""

import csv
import itertools
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keenflow.cli.models import arrays
from keenflow.core import dtypes
from keenflow.core.tensor import Array
from keenflow.core.tensor_spec import TensorSpec

# `x[3]` is the fourth of the columns of `x`.
_INDEXED = re.compile(r"(.+)\[([0-9]+)\]")
_TRUTHS = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    has_header: bool | None

    def __post_init__(self) -> None:
        if len(self.delimiter) != 1:
            raise ValueError(f"The delimiter must be one character, not {self.delimiter!r}")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read(
    path: Path,
    layout: Layout,
    specs: Mapping[str, TensorSpec],
    find: Callable[[str], str | None],
    only: str | None,
) -> dict[str, Array]:
    """Columns go to the inputs that `find` gives for their names, or else all to `only`."""
    rows = _rows(path, layout.delimiter)
    first = [cell.strip() for cell in rows[0].cells]
    columns = {} if layout.has_header is False else _named_columns(first, find)
    has_header = bool(columns) or layout.has_header
    if columns:
        taken = {place for places in columns.values() for place in places}
        if unused := [name for place, name in enumerate(first) if place not in taken]:
            print(f"keenflow: {path}: no input takes the columns {unused}", file=sys.stderr)
    elif only is None:
        raise ValueError(
            f"line {rows[0].line}, {first!r:.100}, names no input. Name the columns {list(specs)}, "
            f"or pass NAME=FILE{_delimiter_advice(first)}"
        )
    else:
        columns = {only: list(range(len(first)))}
        has_header = _is_header(first, specs[only]) if has_header is None else has_header
        if has_header and "" in first:
            raise ValueError(
                f"line {rows[0].line}: column {first.index('') + 1} has no name. Remove a title "
                "above the header, or an index column"
            )
        if has_header:
            note = f"the columns {first!r:.200} go to {only!r} in that order"
            print(f"keenflow: {path}: {note}", file=sys.stderr)
    if has_header and len(rows) == 1:
        raise ValueError(f"it has a header and no rows{_delimiter_advice(first)}")
    body = rows[1:] if has_header else rows
    if has_header and len(first) > 1 and all(x.startswith(" ") for x in rows[0].cells[1:]):
        # The header shows that the space belongs to the separator, and not to a text.
        body = [_Row(n, [x[0], *[cell.removeprefix(" ") for cell in x[1:]]]) for n, x in body]
    return {name: _array(body, places, specs[name]) for name, places in columns.items()}


def _rows(path: Path, delimiter: str) -> list[_Row]:
    """Without the empty rows and last columns that spreadsheets leave."""
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, strict=True)
        try:
            every = [_Row(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            advice = "If its cells are not separated by commas, pass --delimiter"
            raise ValueError(f"line {reader.line_num}: {error}. {advice}") from None
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8. Save it as CSV UTF-8") from None
    filled = [place for place, row in enumerate(every) if any(map(str.strip, row.cells))]
    if not filled:
        raise ValueError("it is empty")
    rows = [every[place] for place in filled]
    width = max(map(_width, rows))
    if width == 1 and len(filled) <= filled[-1] - filled[0]:
        gap = next(a + 1 for a, b in itertools.pairwise(filled) if b > a + 1)
        raise ValueError(f"line {every[gap].line} is empty. Remove it, or give its value")
    for line, cells in rows:
        if len(cells) < width:
            widest = max(rows, key=_width)
            raise ValueError(
                f"line {line} has {len(cells)} cell(s), and line {widest.line} has {width}"
                + _delimiter_advice(cells)
            )
    return [_Row(line, cells[:width]) for line, cells in rows]


def _width(row: _Row) -> int:
    width = len(row.cells)
    while not row.cells[width - 1].strip():
        width -= 1
    return width


def _named_columns(names: Sequence[str], find: Callable[[str], str | None]) -> dict[str, list[int]]:
    found: dict[str, list[tuple[int, int]]] = {}
    for place, name in enumerate(names):
        if key := find(name):
            found.setdefault(key, []).append((0, place))
        elif (indexed := _INDEXED.fullmatch(name)) and (key := find(indexed[1])):
            found.setdefault(key, []).append((int(indexed[2]), place))
    for key, pairs in found.items():
        if len(dict(pairs)) < len(pairs):
            raise ValueError(f"{key!r} has a column twice. Name them {key}[0], {key}[1] and so on")
    return {key: [place for _, place in sorted(pairs)] for key, pairs in found.items()}


def _is_header(first: Sequence[str], spec: TensorSpec) -> bool:
    is_counting = len(first) > 1 and list(first) == list(map(str, range(len(first))))
    if spec.dtype is dtypes.string or is_counting:
        raise ValueError("its first row may be names or values. Pass --header or --no-header")
    # A mistyped number, or numbers under another delimiter, must not be dropped as a name.
    return all(_is_name(cell) for cell in first if cell)


def _is_name(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return cell[0].isalpha() or cell[0] == "_"
    return False


def _number(cell: str) -> float:
    if cell.strip().lstrip("+-").isdecimal():
        return int(cell)  # A float would round a long one.
    truth = _TRUTHS.get(cell.strip().lower())
    return float(cell) if truth is None else truth


def _array(rows: Sequence[_Row], places: Sequence[int], spec: TensorSpec) -> Array:
    is_text = spec.dtype is dtypes.string
    parse: Callable[[str], Any] = str.encode if is_text else _number
    values = np.empty((len(rows), len(places)), object)
    for row, (line, cells) in zip(values, rows, strict=True):
        for column, place in enumerate(places):
            try:
                row[column] = parse(cells[place])
            except ValueError:
                raise ValueError(
                    f"line {line}, column {place + 1}: {cells[place]!r:.60} is not a number like "
                    f"-1234.5{_delimiter_advice([cells[place]])}"
                ) from None
    return arrays.from_rows(values if is_text else arrays.from_numbers(values, spec), spec)


def _delimiter_advice(cells: Sequence[str]) -> str:
    seen = [mark for mark in ";\t|" if any(mark in cell for cell in cells)]
    return f". If {seen[0]!r} separates the cells, pass --delimiter {seen[0]!r}" if seen else ""
