"""Sobol's low-discrepancy sequence."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.dtypes import WIDE_FLOATS, DType
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices

_MOST_DIMENSIONS = 21200
_BITS = 31


def _sample(dim: Array, num_results: Array, skip: Array, dtype: DType) -> Any:
    from scipy.stats import qmc

    for name, given in {"dim": dim, "num_results": num_results, "skip": skip}.items():
        indices.require_scalar(given.shape, name)
    size, count, first = int(dim), int(num_results), int(skip) + 1
    if not 1 <= size <= _MOST_DIMENSIONS:
        raise invalid(f"dim must be from 1 to {_MOST_DIMENSIONS}, not {size}")
    if count < 1 or first < 1 or first + count >= 1 << _BITS:
        raise invalid(f"Cannot take {count} points after skipping {skip}")
    indices.check_room((count, size), 8)
    # The origin is not among TensorFlow's points.
    sequence = qmc.Sobol(size, scramble=False, bits=_BITS).fast_forward(first)
    return sequence.random(count).astype(dtype._numpy)


def _shape(dim: Operand, num_results: Operand, skip: Operand, dtype: DType) -> Shape:
    sizes = indices.single(num_results, "num_results"), indices.single(dim, "dim")
    return tuple(None if size is None or size < 0 else size for size in sizes)


SobolSample = Op(
    "SobolSample",
    "dim: int32, num_results: int32, skip: int32",
    "samples: dtype",
    types={"dtype": WIDE_FLOATS},
    attrs={"dtype": dtypes.float32},
    kernel=_sample,
    shape=_shape,
    gradient=not_differentiable,
)


def sobol_sample(
    dim: Any, num_results: Any, skip: Any = 0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """`num_results` points in the unit cube of `dim` dimensions, after the first `skip`."""
    return SobolSample(dim, num_results, skip, dtype=dtypes.as_dtype(dtype))
