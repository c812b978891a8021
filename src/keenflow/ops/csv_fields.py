"""Lines of comma-separated values, by RFC 4180.

Python's `csv` is not used: it takes a stray quote for text, which TensorFlow refuses.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array

_QUOTED = rb'"(?:[^"]++|"")*+'


class Dialect:
    """Splits a record into its fields."""

    def __init__(self, delimiter: str, has_quotes: bool) -> None:
        self._delimiter = mark = delimiter.encode(errors="surrogateescape")
        if len(mark) != 1:
            raise invalid(f"`field_delim` must be one byte, not {delimiter!r}")
        mark = re.escape(mark)
        field = rb'(?:%b"|[^"\r\n%b]*+)' % (_QUOTED, mark)
        self._is_special = re.compile(rb'["\r\n]' if has_quotes else rb"[\r\n]").search
        self._field = re.compile(rb"(%b)(%b|\Z)" % (field, mark)).match
        self._is_open = re.compile(rb"(?:%b%b)*%b" % (field, mark, _QUOTED)).fullmatch
        self._has_quotes = has_quotes

    def is_open(self, text: bytes) -> bool:
        """Whether the text ends inside a quoted field."""
        return self._has_quotes and b'"' in text and bool(self._is_open(text))

    def split(self, record: bytes) -> list[bytes]:
        if not self._is_special(record):
            return record.split(self._delimiter)
        fields, at = [], 0
        while self._has_quotes and (found := self._field(record, at)):
            field, at = found[1], found.end()
            fields.append(field[1:-1].replace(b'""', b'"') if field[:1] == b'"' else field)
            if not found[2]:
                return fields
        raise invalid(
            f"A quote or a line break is out of place in {record!r:.200}. A field that has one "
            "must be in quotes, with each quote in it doubled"
        )


dialect = functools.lru_cache(16)(Dialect)


def _which(place: int, count: int) -> str:
    """A lone record is most often one line of many, which "record 0" would hide."""
    return "the record" if count == 1 else f"record {place}"


def _column(fields: Sequence[bytes], default: Array, missing: bytes, number: int) -> Array:
    values: list[Any] = []
    convert: Any = {"O": bytes, "i": int, "f": float}[default.dtype.kind]
    limits = np.iinfo(default.dtype) if convert is int else None
    low, high = (limits.min, limits.max) if limits else (0, 0)
    for field in fields:
        if not field or field == missing:
            if not default.size:
                raise invalid(
                    f"Field {number} is required, but {_which(len(values), len(fields))} lacks it"
                )
            values.append(default.item())
            continue
        try:
            value = convert(field)
            if (convert is not bytes and b"_" in field) or (limits and not low <= value <= high):
                raise ValueError
        except ValueError:
            raise invalid(
                f"Field {number} of {_which(len(values), len(fields))} is not a valid "
                f"{default.dtype}: {field!r:.80}"
            ) from None
        values.append(value)
    return np.array(values, default.dtype)


def _shapes(
    records: Operand | Array, *defaults: Any, select_cols: Sequence[int], **attrs: Any
) -> list[Shape]:
    for place, default in enumerate(defaults):
        if default.shape not in (None, (), (0,), (1,), (None,)):
            raise invalid(f"The default of field {place} must be one value or none")
    if select_cols and len(select_cols) != len(defaults):
        raise invalid(f"{len(select_cols)} columns are selected for {len(defaults)} defaults")
    if min(select_cols, default=0) < 0 or list(select_cols) != sorted(set(select_cols)):
        raise invalid(f"`select_cols` must increase from 0 or more: {list(select_cols)}")
    return [records.shape] * len(defaults)


def _decode(
    records: Array,
    *defaults: Array,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: Sequence[int],
) -> list[Array]:
    _shapes(records, *defaults, select_cols=select_cols)
    split = dialect(field_delim, use_quote_delim).split
    rows: list[list[bytes]] = []
    for record in records.flat:
        fields = split(record) if record else []
        if select_cols:
            fields = [fields[place] for place in select_cols if place < len(fields)]
        if len(fields) != len(defaults):
            raise invalid(
                f"Expected {len(defaults)} fields, but {_which(len(rows), records.size)} has "
                f"{len(fields)}: {record!r:.200}"
            )
        rows.append(fields)
    return [column.reshape(records.shape) for column in columns(rows, defaults, na_value)]


def columns(
    rows: Sequence[Sequence[bytes]], defaults: Sequence[Array], na_value: str
) -> list[Array]:
    """A vector for each field. An empty default means that the field is required."""
    missing = na_value.encode(errors="surrogateescape")
    return [
        _column([row[place] for row in rows], default, missing, place)
        for place, default in enumerate(defaults)
    ]


FIELD_DTYPES = dtypes.INDICES | {dtypes.float32, dtypes.float64, dtypes.string}

DecodeCSV = Op(
    "DecodeCSV",
    "records: string, record_defaults: OUT_TYPE*OUT_TYPE",
    "output: OUT_TYPE*OUT_TYPE",
    types={"OUT_TYPE": FIELD_DTYPES},
    attrs={"field_delim": ",", "use_quote_delim": True, "na_value": "", "select_cols": ()},
    kernel=_decode,
    shape=_shapes,
    gradient=not_differentiable,
)


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Any]:
    """A tensor for each field, of the dtype of its default. An empty default requires the field."""
    selected = () if select_cols is None else tuple(map(int, select_cols))
    if select_cols is not None and (
        len(selected) != len(record_defaults) or selected != tuple(sorted({*map(abs, selected)}))
    ):
        raise ValueError(f"`select_cols` must increase from 0, with a default for each: {selected}")
    return list(
        DecodeCSV(
            records,
            *map(to_tensor, record_defaults),
            field_delim=field_delim,
            use_quote_delim=bool(use_quote_delim),
            na_value=na_value,
            select_cols=selected,
        )
    )
