"""The pooling ops, and the ops that carry their gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import FLOATS, INDICES, REALS, DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REGISTRY, Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, broadcasting, creation, indices
from keenflow.ops import padding as pads
from keenflow.ops.indices import Gradients
from keenflow.ops.windows import geometry, lowerings, pool_kernels
from keenflow.ops.windows.geometry import Sliding
from keenflow.ops.windows.pool_kernels import Axes

_WINDOW = {"ksize": Attr("list(int)"), "strides": Attr("list(int)"), "padding": Attr("string")}


def _sliding(rank: int, ksize: tuple[int, ...], **attrs: Any) -> Sliding:
    sliding = geometry.sliding(rank, across_channels=True, **attrs)
    geometry.require_ones(geometry.per_axis(ksize, rank, "ksize"), [0], "ksize")
    for window, pair in zip(ksize, sliding.paddings or (), strict=False):
        if max(pair) >= window:
            raise invalid(f"The padding {list(pair)} must be smaller than the window, {window}")
    return sliding


def _pooled_shape(rank: int, shape: Shape, **attrs: Any) -> tuple[Size, ...]:
    sliding = _sliding(rank, **attrs)
    pairs = zip(with_rank(shape, rank, "input"), attrs["ksize"], strict=True)
    return tuple(sliding.windows(axis, *pair) for axis, pair in enumerate(pairs))


def _axes_of(rank: int, shape: tuple[Size, ...], **attrs: Any) -> Axes:
    sliding = _sliding(rank, **attrs)
    pairs = zip(with_rank(shape, rank, "input"), attrs["ksize"], strict=True)
    return tuple(sliding.along(axis, *pair) for axis, pair in enumerate(pairs))


_axes = functools.lru_cache(maxsize=indices.KEPT)(_axes_of)


def _pool(kernel: Callable[[Array, Axes], Array], x: Array, axes: Axes) -> Any:
    shape = pool_kernels.counts(axes)
    if 0 in shape or not x.size:
        return np.zeros(shape, x.dtype)
    if x.dtype in accumulate.HALVES:
        return kernel(x.astype(np.float32), axes).astype(x.dtype)
    return kernel(x, axes)


def _declare(name: str, rank: int, inputs: str, explicit: bool = False, **rest: Any) -> Op:
    attrs = {**_WINDOW, "data_format": geometry.FORMATS[rank][0]}
    paddings = {"explicit_paddings": ()} if explicit else {}
    rest.setdefault("batch", batching.folded())
    return Op(name, inputs, "output: T", attrs={**attrs, **paddings}, slides=True, **rest)


# Maxima


def _max_pool(name: str, rank: int) -> Op:
    """Declares the pool, the op that routes gradients to the maxima, and that op's transpose."""
    planar = rank == 4

    def backward(picks: bool) -> dict[str, Any]:
        def check(x: Shape, y: Shape, g: Shape, **attrs: Any) -> Shape:
            x, pooled = with_rank(x, rank, "input"), _pooled_shape(rank, x, **attrs)
            require_shape(y, pooled, "output")
            require_shape(g, x if picks else pooled, "gradient")
            return (pooled if y is None else shapes.merge(pooled, y)) if picks else x

        def kernel(x: Array, y: Array, g: Array, **attrs: Any) -> Array:
            shape = check(x.shape, y.shape, g.shape, **attrs) or ()
            if not x.size or not y.size:
                return np.zeros(shape, g.dtype)
            move = pool_kernels.pick if picks else pool_kernels.route
            return move(x, g, _axes(rank, x.shape, **attrs))

        def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> Gradients:
            x, y, _ = forward.inputs
            flat = [
                creation.zeros_like(z) if on else None
                for z, on in zip((x, y), needs[:2], strict=True)
            ]
            transposed = route if picks else _picker(pick)
            return [*flat, transposed(x, y, g, **forward.attrs) if needs[2] else None]

        return {
            "kernel": kernel,
            "shape": lambda x, y, g, **attrs: check(x.shape, y.shape, g.shape, **attrs),
            "saves": "orig_input orig_output",
            "gradient": gradient,
        }

    image = "T" if planar else "TInput"
    route: Op = _declare(
        f"{name}Grad",
        rank,
        f"orig_input: {image}, orig_output: {image}, grad: T",
        planar,
        types={"T": REALS, image: REALS},
        lower=lambda m, x, y, g, **attrs: lowerings.route(
            m, x, g, _axes_of(rank, x.shape, **attrs)
        ),
        **backward(picks=False),
    )
    pick: Op = _declare(
        f"{name}GradGrad",
        rank,
        "orig_input: T, orig_output: T, grad: T",
        types={"T": REALS},
        **backward(picks=True),
    )
    return _declare(
        name,
        rank,
        "input: T",
        planar,
        types={"T": REALS},
        kernel=lambda x, **attrs: _pool(pool_kernels.maxima, x, _axes(rank, x.shape, **attrs)),
        shape=lambda x, **attrs: _pooled_shape(rank, x.shape, **attrs),
        lower=lambda m, x, **attrs: lowerings.maxima(m, x, _axes_of(rank, x.shape, **attrs)),
        saves="input out",
        gradient=lambda f, g, needs: [route(f.inputs[0], f.output, g, **f.attrs)],
    )


def _picker(pick: Op) -> Callable[..., Tensor]:
    """`pick` with the attributes of the op that it transposes, explicit paddings included."""

    def run(x: Tensor, y: Tensor, g: Tensor, explicit_paddings: Any = (), **attrs: Any) -> Tensor:
        if explicit_paddings:
            pairs = np.reshape(explicit_paddings, (-1, 2)).astype(np.int32)
            x = pads.pad(x, pairs, constant_values=pool_kernels.lowest(x._dtype._numpy))
            g, attrs = pads.pad(g, pairs), {**attrs, "padding": "VALID"}
        picked: Tensor = pick(x, y, g, **attrs)
        return picked

    return run


MaxPool = _max_pool("MaxPool", 4)
MaxPool3D = _max_pool("MaxPool3D", 5)


def _with_argmax(x: Array, Targmax: DType, include_batch_in_index: bool, **attrs: Any) -> Any:
    axes = _axes(4, x.shape, **attrs)
    y = _pool(pool_kernels.maxima, x, axes)
    if not y.size:
        return y, y.astype(Targmax._numpy)
    if math.prod(x.shape[not include_batch_in_index :]) > Targmax.max:
        raise invalid(f"The input has too many elements to be numbered in {Targmax.name}")
    return y, pool_kernels.positions(x, axes, include_batch_in_index).astype(Targmax._numpy)


def _window_of(forward: Forward) -> dict[str, Any]:
    return {name: forward.attrs[name] for name in _WINDOW}


def _with_argmax_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    if upstream[0] is None:
        return [None]
    x, y = forward.inputs[0], forward.output[0]
    return [REGISTRY["MaxPoolGrad"](x, y, upstream[0], **_window_of(forward))]


def _with_argmax_shapes(x: Operand, ksize: Any, strides: Any, padding: str, **_: Any) -> Any:
    return [_pooled_shape(4, x.shape, ksize=ksize, strides=strides, padding=padding)] * 2


MaxPoolWithArgmax = Op(
    "MaxPoolWithArgmax",
    "input: T",
    "output: T, argmax: Targmax",
    slides=True,
    types={"T": REALS, "Targmax": INDICES},
    attrs={**_WINDOW, "Targmax": dtypes.int64, "include_batch_in_index": False},
    kernel=_with_argmax,
    shape=_with_argmax_shapes,
    saves="input out",
    gradient=_with_argmax_gradient,
)


# Means


def _avg_pool(name: str, rank: int, argument: str) -> Op:
    def spread(sizes: Array, g: Array, **attrs: Any) -> Array:
        shape = tuple(sizes.tolist())
        indices.check_room(shape, g.itemsize)
        axes = _axes(rank, shape, **attrs)
        require_shape(g.shape, pool_kernels.counts(axes), "gradient")
        return _pool(pool_kernels.spread, g, axes) if g.size else np.zeros(shape, g.dtype)

    def spread_shape(sizes: Operand, g: Operand, **attrs: Any) -> Shape:
        shape = indices.as_shape(indices.vector(sizes, "orig_input_shape"))
        require_shape(g.shape, _pooled_shape(rank, shape, **attrs), "gradient")
        return with_rank(shape, rank, "input")

    def lower_spread(m: Builder, sizes: Term, g: Term, **attrs: Any) -> Term:
        return lowerings.spread(m, g, _axes_of(rank, tuple(m.ints(sizes)), **attrs))

    def batch_spread(batch: batching.Batch) -> Tensor:
        sizes, rows = batch.shared(0), batch.sizes(1)
        g = batching.reshaped(batch.inputs[1], [batch.size * rows[0]], rows[1:])
        y = batch.run(batching.joined([batch.size * sizes[0]], sizes[1:]), g)
        return batching.reshaped(y, [batch.size], sizes)

    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> Gradients:
        return [backward(broadcasting.input_shape(forward, 0), g, **forward.attrs)]

    backward: Op = _declare(
        f"{name}Grad",
        rank,
        "orig_input_shape: int32, grad: T",
        types={"T": FLOATS},
        kernel=spread,
        shape=spread_shape,
        lower=lower_spread,
        gradient=lambda forward, g, needs: [None, pool(g, **forward.attrs)],
        batch=batch_spread,
    )
    pool: Op = _declare(
        name,
        rank,
        f"{argument}: T",
        types={"T": FLOATS},
        kernel=lambda x, **attrs: _pool(pool_kernels.means, x, _axes(rank, x.shape, **attrs)),
        shape=lambda x, **attrs: _pooled_shape(rank, x.shape, **attrs),
        lower=lambda m, x, **attrs: lowerings.means(m, x, _axes_of(rank, x.shape, **attrs)),
        gradient=gradient,
    )
    return pool


AvgPool = _avg_pool("AvgPool", 4, "value")
AvgPool3D = _avg_pool("AvgPool3D", 5, "input")
