"""The tables of `tf.lookup`, and what fills them."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from keenflow.core import dtypes
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.trackable import Trackable, TrackableResource
from keenflow.ops.assets import Asset
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.lookup import ops
from keenflow.ops.lookup.vocabulary import TextFileIndex
from keenflow.ops.strings.elements import run
from keenflow.ops.strings.hashing import to_hash_bucket_fast
from keenflow.ops.strings.numerals import as_string


class _Typed(Trackable):
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    def _keys(self, keys: Any) -> Tensor:
        if isinstance(keys, TensorLike) and keys._dtype is not self._key_dtype:
            raise TypeError(f"The keys must be {self._key_dtype.name}, not {keys._dtype.name}.")
        return to_tensor(keys, self._key_dtype)

    def _for_each(self, keys: Any, find: Callable[[Tensor], Tensor]) -> Any:
        """Sparse and ragged keys give a result like them."""
        if isinstance(keys, CompositeTensor):
            return keys._mapped(lambda flat: find(self._keys(flat)), keys)
        return find(self._keys(keys))


class KeyValueTensorInitializer(_Typed):
    """Fills a table from two vectors."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        with switch_context(None):
            self._pairs = [
                to_tensor(x, dtype and dtypes.as_dtype(dtype))
                for x, dtype in [(keys, key_dtype), (values, value_dtype)]
            ]
        super().__init__(*[x._dtype for x in self._pairs])

    def initialize(self, table: Any) -> None:
        ops.LookupTableImportV2(table.resource_handle, *self._pairs)


class TextFileInitializer(_Typed):
    """Fills a table from a file's lines. An index is a column's, or one of `TextFileIndex`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if not isinstance(filename, TensorLike) and not filename:
            raise ValueError("`filename` is required.")
        for index, dtype in [(key_index, self._key_dtype), (value_index, self._value_dtype)]:
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{index} is neither a column's index nor one of TextFileIndex.")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"Line numbers are int64, not {dtype.name}.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"`vocab_size` must be positive, not {vocab_size}.")
        asset = filename if isinstance(filename, Asset) else Asset(filename)
        self._filename = self._track_trackable(asset, "_filename")
        self._attrs = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size or -1,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: Any) -> None:
        path = self._filename.asset_path
        run(ops.InitializeTableFromTextFileV2, table.resource_handle, path, **self._attrs)


class _Table(_Typed, TrackableResource):
    """It is made and filled at once, even while a function is being traced."""

    _MAKER: Op

    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str) -> None:
        super().__init__(key_dtype, value_dtype)
        self._name = name
        with switch_context(None):
            self._default_value = to_tensor(default_value, self._value_dtype)
            if self._default_value._shape != ():
                raise ValueError("The default must be a scalar: tables of tensors are not built.")
            self._resource_handle = self._create_resource()
            self._initialize()

    def _create_resource(self) -> Tensor:
        # Only in a saved graph does a table need a name, which would otherwise keep it alive.
        name = "" if local.state.context is None else f"table_{uuid.uuid4()}"
        handle: Tensor = self._MAKER(
            shared_name=name, key_dtype=self._key_dtype, value_dtype=self._value_dtype
        )
        return handle

    @property
    def name(self) -> str:
        return self._name

    def _find(self, keys: Any, default: Any) -> Any:
        handle = self.resource_handle
        return self._for_each(keys, lambda flat: ops.LookupTableFindV2(handle, flat, default))

    def __getitem__(self, keys: Any) -> Any:
        return self._find(keys, self._default_value)

    def size(self, name: str | None = None) -> Any:
        return ops.LookupTableSizeV2(self.resource_handle)

    def export(self, name: str | None = None) -> Any:
        """All the keys, and their values."""
        types = {"Tkeys": self._key_dtype, "Tvalues": self._value_dtype}
        return tuple(ops.LookupTableExportV2(self.resource_handle, **types))


class StaticHashTable(_Table):
    """A table that never changes once its initializer has filled it."""

    _MAKER = ops.HashTableV2

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._initializer = initializer
        if isinstance(initializer, Trackable):
            self._track_trackable(initializer, "_initializer")
        types = self._initializer.key_dtype, self._initializer.value_dtype
        super().__init__(*types, default_value, name or "hash_table")

    def _initialize(self) -> Any:
        return self._initializer.initialize(self)

    @property
    def default_value(self) -> Tensor:
        return self._default_value

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or else the default."""
        return self[keys]


class MutableHashTable(_Table):
    """A table of scalars that starts empty. With `checkpoint`, its entries are saved."""

    _MAKER = ops.MutableHashTableV2
    _LEGACY_SAVEABLE_NAME = "table"

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._checkpoint = checkpoint
        super().__init__(key_dtype, value_dtype, default_value, name)

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:
        """The value of each key, or else the default, which may be given for each key."""
        if dynamic_default_values is None:
            return self[keys]
        return self._find(keys, to_tensor(dynamic_default_values, self._value_dtype))

    def insert(self, keys: Any, values: Any, name: str | None = None) -> None:
        values = to_tensor(values, self._value_dtype)
        ops.LookupTableInsertV2(self.resource_handle, to_tensor(keys, self._key_dtype), values)

    def remove(self, keys: Any, name: str | None = None) -> None:
        """Drops those of the keys that it has."""
        ops.LookupTableRemoveV2(self.resource_handle, self._keys(keys))

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return (
            dict(zip(("-keys", "-values"), self.export(), strict=True)) if self._checkpoint else {}
        )

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Tensor]) -> None:
        keys, values = restored_tensors["-keys"], restored_tensors["-values"]
        ops.LookupTableImportV2(self.resource_handle, keys, values)


class StaticVocabularyTable(_Typed):
    """Ids for keys. One outside the vocabulary is hashed to one of `num_oov_buckets` more ids."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"`num_oov_buckets` must be positive, not {num_oov_buckets}.")
        own = dtypes.string if initializer is None else initializer.key_dtype
        super().__init__(lookup_key_dtype or own, dtypes.int64)
        self._buckets, self._table = num_oov_buckets, None
        self._name = name or ("hash_bucket" if initializer is None else "hash_table")
        if self._key_dtype is not dtypes.string and not self._key_dtype.is_integer:
            raise TypeError(f"The keys must be strings or integers, not {self._key_dtype.name}.")
        if initializer is not None:
            wanted = dtypes.int64 if self._key_dtype.is_integer else dtypes.string
            if (own, initializer.value_dtype) != (wanted, dtypes.int64):
                raise TypeError(f"The initializer must have {wanted.name} keys and int64 values.")
            self._table = self._track_trackable(StaticHashTable(initializer, -1), "_table")

    @property
    def name(self) -> str:
        return self._name

    def size(self, name: str | None = None) -> Any:
        return (
            to_tensor(0, dtypes.int64) if self._table is None else self._table.size()
        ) + self._buckets

    def _ids(self, keys: Tensor) -> Any:
        is_text = keys._dtype is dtypes.string
        keys = keys if is_text else cast(keys, dtypes.int64)
        buckets = to_hash_bucket_fast(keys if is_text else as_string(keys), self._buckets)
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return where(ids != -1, ids, buckets + self._table.size())

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        return self._for_each(keys, self._ids)

    __getitem__ = lookup
