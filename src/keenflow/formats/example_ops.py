"""The ops that read features from serialized `Example`s."""

import itertools
import math
from collections.abc import Mapping, Sequence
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
        kind = examples.Example
        self._features = [messages.parse(kind, x).features.feature for x in serialized.flat]

    def refuse(self, place: int, key: bytes, fault: str) -> Exception:
        name = self._names[place].decode(errors="replace") if self._names.size else place
        return invalid(f"In the example {name}, the feature {key.decode()!r} {fault}")

    def lists(self, key: bytes, dtype: np.dtype[Any]) -> list[Any]:
        """Each example's values, or None where it lacks the feature."""
        name, wanted = key.decode(), _LISTS[dtype]
        found: list[Any] = []
        for features in self._features:
            feature = features.get(name)
            kind = None if feature is None else feature.WhichOneof("kind")
            if kind not in (None, wanted):
                raise self.refuse(len(found), key, f"is a {kind}, not a {wanted}")
            found.append(kind and getattr(feature, kind).value[:])
        return found

    def flat(self, key: bytes, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """All the values, and how many each example has."""
        lists = [values or () for values in self.lists(key, dtype)]
        counts = np.array(list(map(len, lists)), np.int64)
        return np.fromiter(itertools.chain.from_iterable(lists), dtype, counts.sum()), counts

    def fixed(self, key: bytes, default: Array, shape: tuple[int, ...]) -> Array:
        size, lists = math.prod(shape), self.lists(key, default.dtype)
        if default.size and default.shape != shape:
            raise invalid(f"The default of {key!r} has the shape {default.shape}, not {shape}")
        for place, values in enumerate(lists):
            if values is None:
                if size and not default.size:
                    raise self.refuse(place, key, "is missing, and has no default")
                lists[place] = default.ravel()
            elif len(values) != size:
                raise self.refuse(place, key, f"has {len(values)} values, not {size}")
        return np.array(lists, default.dtype).reshape(self.shape + shape)

    def padded(self, key: bytes, filler: Array, shape: tuple[int, ...]) -> Array:
        if filler.size != 1:
            raise invalid(f"The padding of {key!r} must be one value, not {filler.size}")
        step, (values, counts) = math.prod(shape) or 1, self.flat(key, filler.dtype)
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
        rows = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(values)) - (counts.cumsum() - counts)[rows]
        indices = np.column_stack([rows, places] if self.shape else [places])
        return indices, values, np.array([*self.shape, counts.max(initial=0)])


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
        *[np.append(0, counts.cumsum()) if batch.shape else counts[:0] for _, counts in ragged],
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
