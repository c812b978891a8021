"""The datasets that read files."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.tensor_spec import TensorSpec
from keenflow.data import stored
from keenflow.data.arguments import flag, integer
from keenflow.data.dataset import Dataset, made
from keenflow.formats.file_ops import as_paths
from keenflow.ops import csv_fields, movement

_BYTES = TensorSpec((), dtypes.string)
_ONE_OR_NONE = (), (0,), (1,)


class _Reader(Dataset):
    """`filenames` is a tensor or a dataset. Python's files have their own `buffer_size`."""

    def _read(
        self,
        filenames: Any,
        compression: Any,
        cycle: Any,
        read: Callable[..., Any],
        *more: Any,
        spec: Any = _BYTES,
    ) -> None:
        if not isinstance(filenames, Dataset):
            filenames = Dataset.from_tensor_slices(movement.reshape(as_paths(filenames), [-1]))
        if not _BYTES.is_compatible_with(filenames.element_spec):
            raise TypeError(f"A file's name is a string scalar, not {filenames.element_spec!r}.")
        kind = to_tensor("" if compression is None else compression, dtypes.string)
        vars(self).update(
            vars(made(spec, stored.read_all, filenames, integer(cycle, 1), kind, read, *more))
        )


class _DelimitedReader(_Reader):
    """For a format that itself says where each record ends."""

    _rows: Callable[..., Any]

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        self._read(filenames, compression_type, num_parallel_reads, self._rows)


class TextLineDataset(_DelimitedReader):
    """The lines of text files, as bytes without their ends."""

    _rows = staticmethod(stored.lines)


class TFRecordDataset(_DelimitedReader):
    """The records of TFRecord files. A damaged file raises DataLossError."""

    _rows = staticmethod(stored.framed_records)


class FixedLengthRecordDataset(_Reader):
    """The records of binary files, between a header and a footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        sizes = integer(record_bytes), integer(header_bytes, 0), integer(footer_bytes, 0)
        self._read(filenames, compression_type, num_parallel_reads, stored.fixed_records, *sizes)


class CsvDataset(_Reader):
    """A tuple of scalars for each record. A dtype in place of a default requires the field."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        if select_cols is not None and exclude_cols is not None:
            raise invalid("Give `select_cols` or `exclude_cols`, not both")
        defaults = [
            to_tensor([], x) if isinstance(x, dtypes.DType) else to_tensor(x)
            for x in record_defaults
        ]
        for default in defaults:
            if default.dtype not in csv_fields.FIELD_DTYPES or default._shape not in _ONE_OR_NONE:
                raise invalid(f"A default is one number or string, or none, not {default!r}")
        self._read(
            filenames,
            compression_type,
            1,
            stored.csv_rows,
            defaults,
            flag(header),
            to_tensor(field_delim, dtypes.string),
            flag(use_quote_delim),
            to_tensor(na_value, dtypes.string),
            [integer(select_cols, [])],
            [integer(exclude_cols, [])],
            spec=tuple([TensorSpec((), default.dtype) for default in defaults]),
        )
