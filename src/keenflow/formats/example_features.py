"""`tf.io.parse_example`, and the descriptions of features that it takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import as_shape
from keenflow.formats.example_ops import KINDS, ParseExampleV2
from keenflow.ops import creation, movement
from keenflow.ops.sparse.tensor import shaped


class FixedLenFeature(NamedTuple):
    """Values that fill `shape`. Without a default, every example must have them."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of blocks of `shape`, padded with the default to the batch's longest."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a `SparseTensor`."""

    dtype: Any


def _dtype(key: str, feature: Any) -> dtypes.DType:
    if not isinstance(feature, FixedLenFeature | FixedLenSequenceFeature | VarLenFeature):
        raise ValueError(f"The feature {key!r} is described by no known kind: {feature!r}")
    if not feature.dtype:
        raise ValueError(f"The feature {key!r} needs a dtype.")
    if (dtype := dtypes.as_dtype(feature.dtype)) not in KINDS:
        raise TypeError(f"The feature {key!r} must be float32, int64 or string, not {dtype.name}.")
    return dtype


def _dense(key: str, feature: Any, dtype: dtypes.DType) -> tuple[Shape, Tensor]:
    """The shape and the default that the op takes."""
    shape, default = as_shape(feature.shape), feature.default_value
    if shape is None or not shapes.is_known(shape):
        raise ValueError(f"The feature {key!r} needs a fully known shape, not {feature.shape!r}.")
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"The FixedLenSequenceFeature {key!r} needs allow_missing=True here.")
        filler = creation.zeros((), dtype) if default is None else to_tensor(default, dtype)
        return (None, *shape), movement.reshape(filler, [])
    if default is None:
        return shape, to_tensor([], dtype)
    return shape, movement.reshape(to_tensor(default, dtype), list(shape))


def parse_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each feature, of a vector of serialized `Example`s or of a single one."""
    if not features:
        raise ValueError("`features` must describe at least one feature.")
    serialized = to_tensor(serialized, dtypes.string)
    kinds = {key: _dtype(key, features[key]) for key in sorted(features)}
    sparse = [key for key in kinds if isinstance(features[key], VarLenFeature)]
    dense = {key: _dense(key, features[key], kinds[key]) for key in kinds if key not in sparse}
    count = len(sparse)
    outputs = ParseExampleV2(
        serialized,
        [] if example_names is None else example_names,
        sparse,
        list(dense),
        [],
        *[default for _, default in dense.values()],
        num_sparse=count,
        sparse_types=tuple([kinds[key] for key in sparse]),
        ragged_value_types=(),
        ragged_split_types=(),
        dense_shapes=tuple([shape for shape, _ in dense.values()]),
    )
    found = {key: shaped(outputs[i : 3 * count : count], None) for i, key in enumerate(sparse)}
    return found | dict(zip(dense, outputs[3 * count :], strict=True))


def parse_single_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    serialized = to_tensor(serialized, dtypes.string)
    if serialized._shape:
        raise ValueError(f"`serialized` must be a scalar, not {serialized.shape}.")
    single = serialized if serialized._shape == () else movement.reshape(serialized, [])
    return parse_example(single, features, example_names)
