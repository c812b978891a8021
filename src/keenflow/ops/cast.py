"""Conversion between dtypes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, INDICES, INEXACT, PLAIN, DType
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import REQUIRED, Forward, Op, Operand
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching

__all__ = ["cast"]

_FRACTION_BITS = {dtypes.bfloat16: 7, dtypes.float16: 10, dtypes.float32: 23, dtypes.float64: 52}


def _truncated(x: Array, dtype: DType) -> Array:
    """Floats without the low bits that `dtype` lacks, so that a cast has nothing to round."""
    source = dtypes.as_dtype(x.dtype).real_dtype
    lost = _FRACTION_BITS.get(source, 0) - _FRACTION_BITS.get(dtype.real_dtype, 52)
    if lost <= 0 or source.size == 2:
        return x
    parts = x.ravel().view(source._numpy)
    kept = (parts.view(f"i{source.size}") & (-1 << lost)).view(parts.dtype)
    # All that tells a NaN from an infinity may be in the low bits.
    return np.where(np.isnan(parts), parts, kept).view(x.dtype).reshape(x.shape)


def _cast(x: Array, DstT: DType, Truncate: bool = False) -> Array:
    if Truncate:
        x = _truncated(x, DstT)
    if (x.dtype.kind == "O") != (DstT is dtypes.string):
        source = dtypes.as_dtype(x.dtype).name
        raise errors.UnimplementedError(None, None, f"Cannot cast {source} to {DstT.name}")
    if x.dtype.kind == "c" and DstT not in COMPLEX:
        x = x.real
    if DstT is dtypes.uint32 and x.dtype.kind not in "biu":
        # As compiled code does. Out of range, NumPy's own answer varies along the array.
        x = x.astype(np.int64)
    return x.astype(DstT._numpy)


def _specialized(DstT: DType, Truncate: bool) -> Callable[[Array], Array]:
    kinds = "biu" if DstT is dtypes.uint32 else "biuf"
    target, plain = DstT._numpy, "" if Truncate or DstT is dtypes.string else kinds
    return lambda x: x.astype(target) if x.dtype.kind in plain else _cast(x, DstT, Truncate)


def _known_sizes(x: Operand, DstT: DType, Truncate: bool) -> Array | None:
    if x.value is None or x.dtype not in INDICES or DstT not in INDICES:
        return None
    if x.value.dtype.kind != "O":
        return x.value.astype(DstT._numpy)
    fits = all(type(size) is not int or DstT.min <= size <= DstT.max for size in x.value.flat)
    return x.value if fits else None


def _lower(m: Builder, x: Term, DstT: DType, Truncate: bool) -> Term:
    if Truncate or DstT is dtypes.string:
        raise NotLowered
    return m.cast(x, DstT)


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    source = forward.inputs[0]._dtype
    return [cast(g, source) if source in INEXACT and g._dtype in INEXACT else None]


Cast = Op(
    "Cast",
    "x: SrcT",
    "y: DstT",
    types={"SrcT": PLAIN, "DstT": PLAIN},
    attrs={"DstT": REQUIRED, "Truncate": False},
    kernel=_cast,
    specialize=_specialized,
    shape=lambda x, DstT, Truncate: x.shape,
    partial=_known_sizes,
    lower=_lower,
    saves="x",
    gradient=_gradient,
    batch=batching.elementwise,
)


@functools.cache
def _cast_to(dtype: DType) -> fastpath.Unary:
    return fastpath.unary(Cast, DstT=dtype)


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`x` as `dtype`. Floats are rounded toward zero; a complex number gives its real part."""
    if type(dtype) is not DType:
        dtype = dtypes.as_dtype(dtype)
    if not isinstance(x, Tensor):
        if hasattr(x, "with_values"):  # A sparse value stays sparse.
            sparse: Tensor = x.with_values(cast(x.values, dtype))
            return sparse
        x = to_tensor(x)
    tensor: Tensor = x
    return tensor if tensor._dtype is dtype else _cast_to(dtype)(tensor)
