"""The ops that read features from serialized `Example`s."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from keenflow.core import dtypes, schema, shapes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand, Saved, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.formats import examples, messages
from keenflow.graph.ir import Value

_LISTS = {
    np.dtype(np.float32): "float_list",
    np.dtype(np.int64): "int64_list",
    np.dtype(object): "bytes_list",
}
KINDS = frozenset({dtypes.float32, dtypes.int64, dtypes.string})


class _Batch:
    """Some parsed examples. `shape` is () for a single one."""

    def __init__(self, serialized: Array, names: Array) -> None:
        _check_batch(serialized)
        if names.size not in (0, serialized.size):
            raise invalid(f"There are {names.size} names for {serialized.size} examples")
        self.shape = serialized.shape
        self._names = names.ravel()
        parsed = messages.parse_all(examples.Example, serialized.ravel().tolist())
        self._features = [example.features.feature for example in parsed]
        self._layouts: dict[tuple[int, ...], tuple[Array, Array]] = {}

    def refuse(self, place: int, key: bytes, fault: str) -> Exception:
        name = self._names[place].decode(errors="replace") if self._names.size else place
        return invalid(f"In the example {name}, the feature {key.decode()!r} {fault}")

    def lists(self, key: bytes, dtype: np.dtype[Any]) -> tuple[list[Any], list[int]]:
        """Each example's values, and their number. It has None for a feature that it lacks."""
        name, wanted = key.decode(), _LISTS[dtype]
        # Indexing adds an entry without values where there is none, which counts as missing.
        features = [each[name] for each in self._features]
        # Slicing a repeated field is several times as fast as iterating over it.
        found: list[Any] = [each.value[:] for each in map(attrgetter(wanted), features)]
        counts = [*map(len, found)]
        if 0 in counts:
            for place, feature in enumerate(features):
                if counts[place] or (kind := feature.WhichOneof("kind")) == wanted:
                    continue
                if kind is not None:
                    raise self.refuse(place, key, f"is a {kind}, not a {wanted}")
                found[place] = None
        return found, counts

    def flat(self, key: bytes, dtype: np.dtype[Any]) -> tuple[Array, list[int]]:
        """All the values, and how many each example has."""
        lists, counts = self.lists(key, dtype)
        return _joined(filter(None, lists), dtype, sum(counts)), counts

    def fixed(self, key: bytes, default: Array, shape: tuple[int, ...]) -> Array:
        size, (lists, counts) = math.prod(shape), self.lists(key, default.dtype)
        if default.size and default.shape != shape:
            raise invalid(f"The default of {key!r} has the shape {default.shape}, not {shape}")
        if not size or counts.count(size) < len(counts):
            filler = default.ravel().tolist()
            for place, values in enumerate(lists):
                if values is None:
                    if size and not default.size:
                        raise self.refuse(place, key, "is missing, and has no default")
                    lists[place] = filler
                elif len(values) != size:
                    raise self.refuse(place, key, f"has {len(values)} values, not {size}")
        return _joined(lists, default.dtype, size * len(lists)).reshape(self.shape + shape)

    def padded(self, key: bytes, filler: Array, shape: tuple[int, ...]) -> Array:
        if filler.size != 1:
            raise invalid(f"The padding of {key!r} must be one value, not {filler.size}")
        values, lengths = self.flat(key, filler.dtype)
        step, counts = math.prod(shape) or 1, np.array(lengths, np.int64)
        for place in np.flatnonzero(counts % step).tolist():
            raise self.refuse(place, key, f"has {counts[place]} values, not a multiple of {step}")
        longest = counts.max(initial=0)
        result = np.empty((len(counts), longest), filler.dtype)
        result[...] = filler.reshape(())
        result[np.arange(longest) < counts[:, None]] = values
        return result.reshape((*self.shape, longest // step, *shape))

    def dense(self, key: bytes, default: Array, shape: Any) -> Array:
        _check_dense_shape(shape)
        if shape[:1] == (None,):
            return self.padded(key, default, shape[1:])
        return self.fixed(key, default, shape)

    def sparse(self, key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        values, counts = self.flat(key, dtype._numpy)
        # Most features have one value in each example, and so share their indices.
        if (lengths := tuple(counts)) not in self._layouts:
            self._layouts[lengths] = self._layout(np.array(counts, np.int64))
        indices, shape = self._layouts[lengths]
        return indices, values, shape

    def _layout(self, counts: Array) -> tuple[Array, Array]:
        longest = counts.item(counts.argmax()) if len(counts) else 0
        rows = np.arange(len(counts)).repeat(counts)
        indices = np.zeros((len(rows), 2), np.int64)
        indices[:, 0] = rows
        if longest > 1:
            indices[:, 1] = np.arange(len(rows)) - (counts.cumsum() - counts).take(rows)
        return indices if self.shape else indices[:, 1:], np.array([*self.shape, longest])


def _joined(lists: Iterable[list[Any]], dtype: np.dtype[Any], count: int) -> Array:
    return np.fromiter(itertools.chain.from_iterable(lists), dtype, count)


def _check_batch(serialized: Operand | Array) -> None:
    if len(serialized.shape or ()) > 1:
        raise invalid(f"Examples must be a scalar or a vector, not {shapes.show(serialized.shape)}")


def _check_dense_shape(shape: Shape) -> None:
    if shape is None or None in shape[1:]:
        raise invalid(f"Only the first size of a feature may be unknown: {shapes.show(shape)}")


def _parse(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    *defaults: Array,
    num_sparse: int,
    sparse_types: Sequence[DType],
    ragged_value_types: Sequence[DType],
    ragged_split_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
) -> list[Array]:
    for counts in (
        {sparse_keys.size, num_sparse, len(sparse_types)},
        {dense_keys.size, len(defaults), len(dense_shapes)},
        {ragged_keys.size, len(ragged_value_types), len(ragged_split_types)},
    ):
        if len(counts) > 1:
            raise invalid(f"The keys and their descriptions differ in number: {sorted(counts)}")
    batch = _Batch(serialized, names)
    sparse = map(batch.sparse, sparse_keys.flat, sparse_types)
    ragged = list(map(batch.flat, ragged_keys.flat, [x._numpy for x in ragged_value_types]))
    return [
        *itertools.chain.from_iterable(zip(*sparse, strict=True)),
        *map(batch.dense, dense_keys.flat, defaults, dense_shapes),
        *[values for values, _ in ragged],
        *[np.cumsum([0, *counts] if batch.shape else []) for _, counts in ragged],
    ]


def _shapes(
    serialized: Operand,
    *others: Operand,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
    ragged_value_types: Sequence[DType] = (),
    **attrs: Any,
) -> list[Shape]:
    _check_batch(serialized)
    for shape in dense_shapes:
        _check_dense_shape(shape)
    batch = serialized.shape
    rank = None if batch is None else len(batch) + 1
    splits = batch[0] + 1 if batch and batch[0] is not None else None
    return [
        *[shape for shape in ((None, rank), (None,), (rank,)) for _ in sparse_types],
        *[None if batch is None else (*batch, *(shape or ())) for shape in dense_shapes],
        *[shape for shape in ((None,), (splits,)) for _ in ragged_value_types],
    ]


_OUTPUTS = """
    sparse_indices: {0}*int64, sparse_values: sparse_types*sparse_types, sparse_shapes: {0}*int64,
    dense_values: Tdense*Tdense"""
_TYPES = {"Tdense": KINDS, "sparse_types": KINDS}
_ATTRS = {"sparse_types": Attr("list(type)"), "dense_shapes": Attr("list(shape)")}

ParseExampleV2 = Op(
    "ParseExampleV2",
    """serialized: string, names: string, sparse_keys: string, dense_keys: string,
    ragged_keys: string, dense_defaults: Tdense*Tdense?""",
    _OUTPUTS.format("num_sparse")
    + """, ragged_values: ragged_value_types*ragged_value_types,
    ragged_row_splits: ragged_split_types*ragged_split_types""",
    types=_TYPES | {"ragged_value_types": KINDS, "ragged_split_types": dtypes.INDICES},
    attrs=_ATTRS
    | {"num_sparse": Attr("int")}
    | dict.fromkeys(["ragged_value_types", "ragged_split_types"], Attr("list(type)")),
    kernel=_parse,
    shape=_shapes,
    gradient=not_differentiable,
)


class _KeysApart(Op):
    """Its input lists differ in length, so the attributes must say where each one ends."""

    def all_attrs(self, input_dtypes: Sequence[DType], attrs: Mapping[str, Any]) -> dict[str, Any]:
        sparse, dense = len(attrs["sparse_types"]), len(attrs["dense_shapes"])
        if len(input_dtypes) != 2 + sparse + 2 * dense:
            raise invalid(f"The inputs do not fit {sparse} sparse and {dense} dense features")
        keys = [schema.Arg("key", dtypes.string, None)] * (sparse + dense)
        args = [*self.inputs[:2], *keys, self.inputs[-1]]
        known = schema.infer_attrs(args, self.types, input_dtypes, attrs)
        return known | {"Nsparse": sparse, "Ndense": dense}

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        return Saved((False,) * len(tracked), False)


def _vector_shapes(serialized: Operand | Array, *others: Any, **attrs: Any) -> list[Shape]:
    shape = shapes.merge(serialized.shape, (None,))
    return _shapes(Value(dtypes.string, shape), **attrs)


def _parse_vector(serialized: Array, names: Array, *rest: Array, **attrs: Any) -> list[Array]:
    _vector_shapes(serialized, **attrs)
    sparse, dense = len(attrs["sparse_types"]), len(attrs["dense_shapes"])
    keys = np.array([key.item() for key in rest[: sparse + dense]], object)
    inputs = serialized, names, keys[:sparse], keys[sparse:], keys[:0], *rest[sparse + dense :]
    return _parse(*inputs, num_sparse=sparse, ragged_value_types=(), ragged_split_types=(), **attrs)


ParseExample = _KeysApart(
    "ParseExample",
    """serialized: string, names: string, sparse_keys: Nsparse*string?, dense_keys: Ndense*string?,
    dense_defaults: Tdense*Tdense?""",
    _OUTPUTS.format("Nsparse"),
    types=_TYPES,
    attrs=_ATTRS,
    kernel=_parse_vector,
    shape=_vector_shapes,
    gradient=not_differentiable,
)
