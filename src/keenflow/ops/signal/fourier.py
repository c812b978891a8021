"""Discrete Fourier transforms over the last one, two or three axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import REGISTRY, Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, cast, comparison, indices, measures, ranges
from keenflow.ops.gathering import gather
from keenflow.ops.measures import size_of
from keenflow.ops.piecewise import not_negative
from keenflow.ops.reversing import roll
from keenflow.ops.signal.axes import as_count, lengthened

_COMPLEX_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}
_REAL_OF = {wide: real for real, wide in _COMPLEX_OF.items()}


def _op_name(stem: str, rank: int) -> str:
    return stem if rank == 1 else f"{stem}{rank}D"


def _transform(stem: str, x: Array, lengths: Sequence[int]) -> Array:
    import scipy.fft

    if len(lengths) == 1:
        return getattr(scipy.fft, stem.lower())(x, lengths[0])
    return getattr(scipy.fft, f"{stem.lower()}n")(x, lengths)


def _checked_rank(shape: Shape, rank: int) -> Shape:
    if shape is not None and len(shape) < rank:
        raise invalid(
            f"The input must have rank {rank} or more, but has shape {shapes.show(shape)}"
        )
    return shape


def _complex_transform(stem: str, rank: int) -> Callable[..., Tensor]:
    inverse = stem == "IFFT"

    def kernel(x: Array) -> Array:
        _checked_rank(x.shape, rank)
        return _transform(stem, x, x.shape[-rank:]) if x.size else x

    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
        count = cast.cast(math.prod(size_of(g, axis) for axis in range(-rank, 0)), g._dtype)
        back = REGISTRY[_op_name("FFT" if inverse else "IFFT", rank)](g)
        return [back / count if inverse else back * count]

    op = Op(
        _op_name(stem, rank),
        "input: Tcomplex",
        "output: Tcomplex",
        types={"Tcomplex": dtypes.COMPLEX},
        kernel=kernel,
        shape=lambda x: _checked_rank(x.shape, rank),
        gradient=gradient,
        batch=batching.mapped(),
    )

    def public(input: Any, name: str | None = None) -> Tensor:
        return op(to_tensor(input, hint=dtypes.complex64))

    return public


def _halved(lengths: Sequence[Any]) -> list[Any]:
    """The sizes of the half of a real signal's spectrum that determines the rest."""
    last = lengths[-1]
    if last is None or (type(last) is int and last == 0):
        return list(lengths)
    return [*lengths[:-1], last // 2 + 1]


def _real_shape(shape: Shape, lengths: Sequence[Any] | None, rank: int, inverse: bool) -> Shape:
    lengths = [None] * rank if lengths is None else lengths
    if len(lengths) != rank or any(n is not None and n < 0 for n in lengths):
        raise invalid(f"fft_length must be {rank} sizes, not {shapes.show(lengths)}")
    shape = _checked_rank(shape, rank)
    return None if shape is None else (*shape[:-rank], *(lengths if inverse else _halved(lengths)))


def _multiplicity(length: Any, dtype: DType) -> Tensor:
    """How many bins of the whole spectrum each bin of the half stands for."""
    bins = ranges.range(_halved([length])[0])
    alone = comparison.equal(bins, 0) | comparison.equal(2 * bins, length)
    return cast.cast(comparison.where(alone, 1.0, 2.0), dtype)


def _real_transform(stem: str, rank: int) -> Callable[..., Tensor]:
    inverse = stem == "IRFFT"
    source, target = ("Tcomplex", "Treal") if inverse else ("Treal", "Tcomplex")
    result_of, axes = _REAL_OF if inverse else _COMPLEX_OF, range(-rank, 0)

    def kernel(x: Array, fft_length: Array, **result: DType) -> Array:
        lengths, dtype = fft_length.tolist(), result[target]
        sizes = _real_shape(x.shape, lengths, rank, inverse) or ()
        if dtype is not result_of[dtypes.as_dtype(x.dtype)]:
            raise invalid(f"The transform of {x.dtype} cannot be {dtype.name}")
        if not x.size or 0 in lengths:
            return indices.zeros(sizes, dtype._numpy)
        needed = _halved(lengths) if inverse else lengths
        if np.less(x.shape[-rank:], needed).any():
            raise invalid(f"The last sizes of {shapes.show(x.shape)} must be at least {needed}")
        return _transform(stem, x, lengths)

    def shape(x: Operand, fft_length: Operand, **result: DType) -> Shape:
        return _real_shape(x.shape, indices.vector(fft_length, "fft_length"), rank, inverse)

    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        x, fft_length = forward.inputs
        lengths = indices.known(fft_length) or [fft_length[axis] for axis in range(rank)]
        spectral = x._dtype if inverse else g._dtype
        weights = _multiplicity(lengths[-1], spectral) / cast.cast(math.prod(lengths), spectral)
        other = REGISTRY[_op_name("RFFT" if inverse else "IRFFT", rank)]
        back = other(g if inverse else g / weights, fft_length, **{source: x._dtype})
        back = back * weights if inverse else back
        for axis in axes:
            back = lengthened(back, axis, size_of(x, axis))
        return [back, None]

    op = Op(
        _op_name(stem, rank),
        f"input: {source}, fft_length: int32",
        f"output: {target}",
        types={"Treal": frozenset(_COMPLEX_OF), "Tcomplex": dtypes.COMPLEX},
        attrs={target: dtypes.float32 if inverse else dtypes.complex64},
        kernel=kernel,
        shape=shape,
        saves="input fft_length",
        gradient=gradient,
        batch=batching.mapped("input"),
    )

    def public(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        x = to_tensor(input_tensor, hint=dtypes.complex64 if inverse else dtypes.float32)
        if x._dtype not in result_of:
            wanted = " or ".join(dtype.name for dtype in result_of)
            raise ValueError(f"{op.name} takes {wanted}, not {x._dtype.name}")
        if x._shape is not None and len(x._shape) < rank:
            raise ValueError(f"{op.name} needs rank {rank} or more, but got the shape {x._shape}")
        if fft_length is None:
            lengths = [size_of(x, axis) for axis in axes]
            if inverse:
                lengths[-1] = _whole_length(lengths[-1])
        else:
            lengths = _lengths(fft_length, rank)
            for axis, needed in zip(axes, _halved(lengths) if inverse else lengths, strict=True):
                x = lengthened(x, axis, needed)
        return op(x, batching.joined(lengths), **{target: result_of[x._dtype]})

    return public


def _whole_length(bins: Any) -> Any:
    if type(bins) is int and bins == 1:
        raise ValueError("One bin stands for a signal of length 0; give `fft_length`")
    return not_negative(2 * (bins - 1))


def _lengths(fft_length: Any, rank: int) -> list[Any]:
    given = to_tensor(fft_length, dtypes.int32)
    if not shapes.compatible(given._shape, (rank,)):
        raise ValueError(f"`fft_length` must be {rank} sizes, but has shape {given._shape}")
    return indices.known(given) or [as_count(given[axis], "fft_length") for axis in range(rank)]


fft, fft2d, fft3d = (_complex_transform("FFT", rank) for rank in (1, 2, 3))
ifft, ifft2d, ifft3d = (_complex_transform("IFFT", rank) for rank in (1, 2, 3))
rfft, rfft2d, rfft3d = (_real_transform("RFFT", rank) for rank in (1, 2, 3))
irfft, irfft2d, irfft3d = (_real_transform("IRFFT", rank) for rank in (1, 2, 3))


def _shifted(x: Any, axes: Any, direction: int) -> Tensor:
    x = to_tensor(x)
    rank = measures.rank(x)
    axes = ranges.range(rank) if axes is None else to_tensor(axes, dtypes.int32)
    halves = gather(measures.shape(x), comparison.where(axes < 0, axes + rank, axes)) // 2
    return roll(x, direction * halves, axes)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the zero frequency to the middle of `axes`, or of every axis."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shifted(x, axes, -1)
