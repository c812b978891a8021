"""The ops that make, fill and read lookup tables.

Version 1 of each op has a pair of strings for a handle: the table's container and its name.
"""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors
from keenflow.core.attributes import Attr
from keenflow.core.contexts import running
from keenflow.core.dtypes import DType
from keenflow.core.op import REQUIRED, Effect, Op, not_differentiable
from keenflow.core.resources import make_handle
from keenflow.core.tensor import Array
from keenflow.ops.lookup import vocabulary
from keenflow.ops.lookup.storage import Table
from keenflow.ops.strings.elements import as_bytes

KEYS = dtypes.INDICES | {dtypes.string}
VALUES = KEYS | {dtypes.bool, dtypes.float32, dtypes.float64}
_CHANGES = Effect.READ | Effect.WRITE


def _make(
    is_mutable: bool, container: str, shared_name: str, key_dtype: DType, value_dtype: DType
) -> Table:
    """A table with no name is new each time, and lives as long as its handle."""
    new = Table(key_dtype, value_dtype, is_mutable)
    if not shared_name:
        return new
    key = Table, as_bytes(container), as_bytes(shared_name)
    table: Table = running().device.resources.setdefault(key, new)
    if table.kind != new.kind:
        raise errors.invalid(f"The table {shared_name!r} exists, but is of another kind")
    return table


def _maker(name: str, is_mutable: bool) -> Op:
    def by_handle(use_node_name_sharing: bool, **attrs: Any) -> Array:
        if use_node_name_sharing and not attrs["shared_name"]:
            raise errors.UnimplementedError(None, None, "An op has no node name: give shared_name")
        return make_handle(_make(is_mutable, **attrs))._value

    def by_name(shared_name: str, use_node_name_sharing: bool, **attrs: Any) -> Array:
        shared_name = shared_name or ("" if use_node_name_sharing else uuid.uuid4().hex)
        by_handle(use_node_name_sharing, shared_name=shared_name, **attrs)
        return np.array([as_bytes(attrs["container"]), as_bytes(shared_name)], object)

    both: dict[str, Any] = {
        "types": {"key_dtype": KEYS, "value_dtype": VALUES},
        "attrs": {"container": "", "shared_name": "", "use_node_name_sharing": False}
        | {"key_dtype": REQUIRED, "value_dtype": REQUIRED},
        "effects": Effect.READ | Effect.LOCAL,
        "gradient": not_differentiable,
    }
    Op(name, "", "table_handle: string", kernel=by_name, shape=lambda **_: (2,), **both)
    outputs = "table_handle: resource"
    return Op(
        f"{name}V2",
        "",
        outputs,
        kernel=by_handle,
        shape=lambda **_: (),
        holds=lambda **_: None,
        **both,
    )


HashTableV2 = _maker("HashTable", is_mutable=False)
MutableHashTableV2 = _maker("MutableHashTable", is_mutable=True)


def _table_of(handle: Array) -> Table:
    table = running().device.resources.get((Table, *handle)) if handle.ndim else handle.item()
    if table is None:
        raise errors.NotFoundError(None, None, f"There is no table named {handle.tolist()}")
    if type(table) is not Table:
        raise errors.invalid(f"Expected the handle of a table, not of a {type(table).__name__}")
    return table


def _declare(
    name: str,
    method: Callable[..., Any],
    inputs: str = "",
    outputs: str = "",
    *,
    types: str = "",
    effects: Effect = _CHANGES,
    shape: Callable[..., Any] = lambda *operands, **attrs: (),
    attrs: dict[str, Any] | None = None,
    has_version_1: bool = True,
) -> Op:
    """Declares both versions, and gives the second. `types` names those of keys and values."""
    versions = [
        Op(
            name + version,
            f"table_handle: {handle}{inputs and ', '}{inputs}",
            outputs,
            types=dict(zip(types.split(), (KEYS, VALUES), strict=False)),
            attrs=attrs,
            effects=effects,
            kernel=lambda table, *arrays, **given: method(_table_of(table), *arrays, **given),
            shape=shape,
            gradient=not_differentiable,
        )
        for version, handle in [("", "string"), ("V2", "resource")][not has_version_1 :]
    ]
    return versions[-1]


def _export(table: Table, Tkeys: DType, Tvalues: DType) -> list[Array]:
    table.check_dtypes(Tkeys, Tvalues)
    return table.export()


def _load_file(
    table: Table,
    filename: Array,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    columns = [(key_index, table.kind[0]), (value_index, table.kind[1])]
    table.load(*vocabulary.read(filename.item(), columns, vocab_size, as_bytes(delimiter), offset))


_PAIRS: dict[str, Any] = {"inputs": "keys: Tin, values: Tout", "types": "Tin Tout"}
LookupTableImportV2 = _declare("LookupTableImport", Table.load, **_PAIRS)
LookupTableInsertV2 = _declare("LookupTableInsert", Table.insert, **_PAIRS)
LookupTableRemoveV2 = _declare(
    "LookupTableRemove", Table.remove, "keys: Tin", types="Tin", has_version_1=False
)
InitializeTableV2 = _declare(
    "InitializeTable", Table.load, "keys: Tkey, values: Tval", types="Tkey Tval"
)
LookupTableSizeV2 = _declare("LookupTableSize", Table.size, "", "size: int64", effects=Effect.READ)
LookupTableFindV2 = _declare(
    "LookupTableFind",
    Table.find,
    "keys: Tin, default_value: Tout",
    "values: Tout",
    types="Tin Tout",
    effects=Effect.READ,
    shape=lambda table, keys, default: keys.shape,
)
LookupTableExportV2 = _declare(
    "LookupTableExport",
    _export,
    outputs="keys: Tkeys, values: Tvalues",
    types="Tkeys Tvalues",
    attrs={"Tkeys": REQUIRED, "Tvalues": REQUIRED},
    effects=Effect.READ,
    shape=lambda table, **_: [(None,), (None,)],
)
InitializeTableFromTextFileV2 = _declare(
    "InitializeTableFromTextFile",
    _load_file,
    "filename: string",
    attrs={"key_index": Attr("int"), "value_index": Attr("int")}
    | {"vocab_size": -1, "delimiter": "\t", "offset": 0},
    effects=_CHANGES | Effect.IO,
)
