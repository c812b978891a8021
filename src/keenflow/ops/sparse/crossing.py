"""Feature crosses: for each row, every combination of one value from each input."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, schema
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Saved, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices
from keenflow.ops.cast import cast
from keenflow.ops.ragged.ops import columns_of, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.tensor import SparseTensor
from keenflow.ops.strings.elements import each, listed
from keenflow.ops.strings.fingerprints import fingerprints

_FEATURES = frozenset({dtypes.int64, dtypes.string})
_MULTIPLIER, _DEFAULT_KEY = np.uint64(0xC6A4A7935BD1E995), 0xDECAFCAFFE


def _columns(arrays: Sequence[Array], count: int) -> list[tuple[Array, Array]]:
    """The values of each input in the order of their rows, and how many each row has."""
    columns = []
    for i in range(count):
        places, values, sizes = arrays[i : 3 * count : count]
        entries.measure(places, values, sizes)
        if len(sizes) != 2:
            raise invalid(f"A cross takes matrices, not shape {show(sizes.tolist())}")
        rows = places[:, 0]
        entries.check_bounds(places[:, :1], sizes[:1])
        indices.check_room(sizes[:1].tolist(), rows.itemsize)
        columns.append((values[rows.argsort(kind="stable")], np.bincount(rows, None, sizes[0])))
    for dense in arrays[3 * count :]:
        if dense.ndim != 2:
            raise invalid(f"A cross takes matrices, not shape {show(dense.shape)}")
        columns.append((dense.ravel(), np.full(len(dense), dense.shape[1])))
    if len({len(lengths) for _, lengths in columns}) != 1:
        raise invalid("A cross needs inputs that all have the same number of rows")
    return columns


def _crossed(
    arrays: Sequence[Array],
    count: int,
    encode: Callable[[Array], Array],
    combine: Callable[..., Array],
) -> list[Array]:
    columns = _columns(arrays, count)
    total = np.prod([lengths for _, lengths in columns], 0, np.float64).sum()
    indices.check_room([int(total), len(columns)], 8)
    counts: Any = math.prod(lengths for _, lengths in columns)
    rows, numbers = np.arange(len(counts)).repeat(counts), columns_of(splits_of(counts))
    # A combination's number has a digit for each input, and the last input's changes fastest.
    parts, rest = [], numbers
    for values, lengths in reversed(columns):
        rest, digit = np.divmod(rest, lengths[rows])
        parts.append(encode(values)[splits_of(lengths)[rows] + digit])
    sizes = np.array([len(counts), counts.max(initial=0)])
    return [np.stack([rows, numbers], 1), combine(parts[::-1]), sizes]


def _texts(values: Array) -> Array:
    return values if values.dtype.hasobject else each(b"%d".__mod__, values)


def _joined(arrays: Sequence[Array], count: int, separator: bytes) -> list[Array]:
    def join(parts: list[Array]) -> Array:
        texts = map(separator.join, zip(*map(listed, parts), strict=True))
        return np.fromiter(texts, object, len(parts[0]))

    return _crossed(arrays, count, _texts, join)


def _fingerprints(values: Array) -> Array:
    return fingerprints(values) if values.dtype.hasobject else values.astype(np.uint64)


def _cross(
    *arrays: Array,
    N: int,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_type: Any,
    **_: Any,
) -> list[Array]:
    if num_buckets < 0 or hashed_output != (out_type is dtypes.int64):
        raise invalid("Hashed crosses are int64, others strings; `num_buckets` is not negative")
    if not hashed_output:
        return _joined(arrays, N, b"_X_")

    def mix(x: Array) -> Array:
        mixed: Array = x ^ x >> 47
        return mixed

    def chain(parts: list[Array]) -> Array:
        hashes = np.full(len(parts[0]), hash_key % 2**64, np.uint64)
        for part in parts:
            hashes = hashes ^ _MULTIPLIER ^ mix(part * _MULTIPLIER) * _MULTIPLIER
            hashes = mix(mix(hashes * _MULTIPLIER) * _MULTIPLIER)
        return hashes % np.uint64(num_buckets or dtypes.int64.max)

    return _crossed(arrays, N, _fingerprints, chain)


def _shapes(*operands: Any, **attrs: Any) -> list[Shape]:
    return entries.part_shapes(2)


class _Cross(Op):
    """Its input lists differ in length, so `N` must say how many of the inputs are sparse."""

    def all_attrs(self, input_dtypes: Sequence[DType], attrs: Mapping[str, Any]) -> dict[str, Any]:
        count, last = attrs["N"], self.inputs[4:]
        dense = len(input_dtypes) - 3 * count - len(last)
        if count < 0 or dense < 0:
            raise invalid(f"{len(input_dtypes)} inputs do not hold {count} sparse tensors")
        fixed = [*input_dtypes[:count], *input_dtypes[2 * count : 3 * count]]
        if set(fixed) - {dtypes.int64}:
            raise invalid("The indices and the shapes of sparse tensors must be int64")
        given = {**attrs, "sparse_types": tuple(input_dtypes[count : 2 * count])}
        return schema.infer_attrs(self.inputs[3:], self.types, input_dtypes[3 * count :], given)

    def output_dtypes(
        self, input_dtypes: tuple[DType, ...], attrs: Mapping[str, Any]
    ) -> tuple[DType, ...]:
        values = self.all_attrs(input_dtypes, attrs).get("out_type", dtypes.string)
        return dtypes.int64, values, dtypes.int64

    def implied_attrs(
        self, input_dtypes: tuple[DType, ...], attrs: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        return {k: x for k, x in self.all_attrs(input_dtypes, attrs).items() if k not in self.attrs}

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        return Saved((False,) * len(tracked), False)


_INPUTS = """indices: N*int64?, values: sparse_types*sparse_types?, shapes: N*int64?,
    dense_inputs: dense_types*dense_types?"""
_OUTPUTS = "output_indices: int64, output_values: {}, output_shape: int64"
_TYPES = dict.fromkeys(["sparse_types", "dense_types"], _FEATURES)

SparseCross = _Cross(
    "SparseCross",
    _INPUTS,
    _OUTPUTS.format("out_type"),
    types=_TYPES | dict.fromkeys(["out_type", "internal_type"], _FEATURES),
    attrs={"hashed_output": Attr("bool")}
    | dict.fromkeys(["N", "num_buckets", "hash_key"], Attr("int"))
    | dict.fromkeys(["out_type", "internal_type"], Attr("type")),
    kernel=_cross,
    shape=_shapes,
    gradient=not_differentiable,
)
SparseCrossV2 = _Cross(
    "SparseCrossV2",
    f"{_INPUTS}, sep: string",
    _OUTPUTS.format("string"),
    types=_TYPES,
    attrs={"N": Attr("int")},
    kernel=lambda *arrays, N: _joined(arrays[:-1], N, arrays[-1].item()),
    shape=_shapes,
    gradient=not_differentiable,
)


def _features(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"`inputs` must be a list of tensors, not a {type(inputs).__name__}.")
    if not inputs:
        raise ValueError("There must be at least one input to cross.")
    tensors = [x if isinstance(x, SparseTensor | RaggedTensor) else to_tensor(x) for x in inputs]
    return [x if x.dtype is dtypes.string else cast(x, dtypes.int64) for x in tensors]


def _operands(inputs: Any) -> tuple[list[Tensor], int]:
    """As in TensorFlow, the sparse inputs come before the dense ones in each combination."""
    features = _features(inputs)
    if not all(isinstance(x, SparseTensor | Tensor) for x in inputs):
        raise TypeError("The inputs of a sparse cross must be dense or sparse tensors.")
    sparse = [x._components() for x in features if isinstance(x, SparseTensor)]
    dense = [x for x in features if isinstance(x, Tensor)]
    return [*[x[part] for part in range(3) for x in sparse], *dense], len(sparse)


def cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """The combinations of each row, as their values joined by `separator`, or by `_X_`."""
    operands, count = _operands(inputs)
    between = to_tensor("_X_" if separator is None else separator, dtypes.string)
    return SparseTensor(*SparseCrossV2(*operands, between, N=count))


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """The combinations of each row, as fingerprints: modulo `num_buckets`, unless that is 0."""
    operands, count = _operands(inputs)
    parts = SparseCross(
        *operands,
        N=count,
        hashed_output=True,
        num_buckets=indices.int_attribute(num_buckets, "num_buckets"),
        hash_key=hash_key or _DEFAULT_KEY,
        out_type=dtypes.int64,
        internal_type=dtypes.int64,
    )
    return SparseTensor(*parts)


def _all_sparse(inputs: Any) -> list[SparseTensor]:
    """So that the combinations keep the order of the inputs."""
    rows = [RaggedTensor.from_tensor(x) if isinstance(x, Tensor) else x for x in _features(inputs)]
    return [x.to_sparse() if isinstance(x, RaggedTensor) else x for x in rows]


def _as_rows(x: SparseTensor) -> Any:
    return RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x.dense_shape[0], None, False)


def ragged_cross(inputs: Any, name: str | None = None) -> Any:
    """`tf.sparse.cross` as ragged rows. The inputs may be ragged too."""
    return _as_rows(cross(_all_sparse(inputs)))


def ragged_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> Any:
    """`tf.sparse.cross_hashed` as ragged rows. The inputs may be ragged too."""
    return _as_rows(cross_hashed(_all_sparse(inputs), num_buckets, hash_key))
