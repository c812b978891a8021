"""Complex numbers: putting them together, taking them apart, and the conjugate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, NUMBERS, DType
from keenflow.core.op import REGISTRY, Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching
from keenflow.ops.broadcasting import unbroadcast

__all__ = ["complex", "conj", "imag", "real"]

_COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}
_PARTS = frozenset(_COMPLEX_OF)


def _same_shape(x: Operand, **attrs: Any) -> Shape:
    return x.shape


def _zero(beside: Tensor) -> Tensor:
    return to_tensor(0, beside._dtype)


def _combine(real: Array, imag: Array, Tout: DType) -> Array:
    # Not `real + 1j * imag`, in which an infinite part makes the other one NaN.
    result = np.empty(np.broadcast(real, imag).shape, Tout._numpy)
    result.real, result.imag = real, imag
    return result


def _complex_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [
        unbroadcast(part(g), forward, position) if needs[position] else None
        for position, part in enumerate((real, imag))
    ]


Complex = Op(
    "Complex",
    "real: T, imag: T",
    "out: Tout",
    types={"T": _PARTS, "Tout": COMPLEX},
    attrs={"Tout": dtypes.complex64},
    kernel=_combine,
    shape=lambda real, imag, Tout: shapes.broadcast(real.shape, imag.shape),
    gradient=_complex_gradient,
    batch=batching.elementwise,
)
Real = Op(
    "Real",
    "input: T",
    "output: Tout",
    types={"T": COMPLEX, "Tout": _PARTS},
    attrs={"Tout": dtypes.float32},
    kernel=lambda x, Tout: x.real.astype(Tout._numpy),
    shape=_same_shape,
    gradient=lambda forward, g, needs: [complex(g, _zero(g))],
    batch=batching.elementwise,
)
Imag = Op(
    "Imag",
    "input: T",
    "output: Tout",
    types={"T": COMPLEX, "Tout": _PARTS},
    attrs={"Tout": dtypes.float32},
    kernel=lambda x, Tout: x.imag.astype(Tout._numpy),
    shape=_same_shape,
    gradient=lambda forward, g, needs: [complex(_zero(g), g)],
    batch=batching.elementwise,
)
Conj = Op(
    "Conj",
    "input: T",
    "output: T",
    types={"T": COMPLEX},
    kernel=np.conjugate,
    shape=_same_shape,
    gradient=lambda forward, g, needs: [conj(g)],
    batch=batching.elementwise,
)

_conj = fastpath.unary(Conj)
_real = {dtype: fastpath.unary(Real, Tout=part) for part, dtype in _COMPLEX_OF.items()}
_imag = {dtype: fastpath.unary(Imag, Tout=part) for part, dtype in _COMPLEX_OF.items()}
_complex = {part: fastpath.binary(Complex, Tout=dtype) for part, dtype in _COMPLEX_OF.items()}


def _number(value: Any, function: str) -> Tensor:
    tensor = to_tensor(value)
    if tensor._dtype not in NUMBERS:
        raise TypeError(f"{function} needs a numeric tensor, but got one of {tensor._dtype!r}")
    return tensor


def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """The complex numbers with these parts, which are both float32 or both float64."""
    real, imag = to_tensor(real), to_tensor(imag)
    if real._dtype is not imag._dtype or real._dtype not in _PARTS:
        raise TypeError(
            "The parts of a complex number must both be float32 or both be float64, but are "
            f"{real._dtype.name} and {imag._dtype.name}"
        )
    return _complex[real._dtype](real, imag)


@on_values
def real(input: Any, name: str | None = None) -> Tensor:
    """The real part. A real tensor is returned as it is."""
    x = _number(input, "real")
    return _real[x._dtype](x) if x._dtype in COMPLEX else x


@on_values
def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part, which is zero for a real tensor."""
    x = to_tensor(input)
    return _imag[x._dtype](x) if x._dtype in COMPLEX else REGISTRY["ZerosLike"](x)


@on_values
def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate. A real tensor is returned as it is, and no op runs."""
    if isinstance(x, Tensor) and x._dtype in dtypes.REALS:
        return x
    x = _number(x, "conj")
    return _conj(x) if x._dtype in COMPLEX else x
