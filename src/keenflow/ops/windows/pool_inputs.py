"""The second version of the max pool, whose window and strides are inputs."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REGISTRY, Forward, Gradient, Op, Operand
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import creation, indices
from keenflow.ops.windows import pool_ops


def _declare(name: str, images: str, saves: str, gradient: Gradient, pools: bool = True) -> Op:
    """`pools` says whether the result has the pooled shape, and not that of the image."""
    first = REGISTRY[name]

    def kernel(*inputs: Array, **attrs: Any) -> Any:
        *arrays, ksize, strides = inputs
        window = {"ksize": tuple(ksize.tolist()), "strides": tuple(strides.tolist())}
        return first.kernel(*arrays, **window, **attrs)

    def shape(*inputs: Operand, **attrs: Any) -> Shape:
        window = {}
        for key, operand in zip(("ksize", "strides"), inputs[-2:], strict=True):
            require_shape(operand.shape, (4,), key)
            window[key] = tuple(indices.flat(operand) or [None])
        if all(type(size) is int for sizes in window.values() for size in sizes):
            found: Shape = first.shape(*inputs[:-2], **window, **attrs)
            return found
        image = with_rank(inputs[0].shape, 4, "input")
        return (image[0], None, None, None) if pools else image

    def lower(m: Builder, *inputs: Term, **attrs: Any) -> Any:
        ksize, strides = (tuple(map(int, m.ints(sizes))) for sizes in inputs[-2:])
        return first.lower(m, *inputs[:-2], ksize=ksize, strides=strides, **attrs)  # type: ignore[misc]

    return Op(
        f"{name}V2",
        f"{images}, ksize: int32, strides: int32",
        "output: T",
        types={"T": dtypes.REALS},
        attrs={"padding": Attr("string"), "data_format": "NHWC"},
        kernel=kernel,
        shape=shape,
        lower=lower if first.lower else None,
        saves=f"{saves} ksize strides",
        gradient=gradient,
    )


def _pool_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
    x, *window = forward.inputs
    return [REGISTRY["MaxPoolGradV2"](x, forward.output, g, *window, **forward.attrs), None, None]


def _backward(name: str, transposed: str, pools: bool) -> Op:
    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
        x, y, _, *window = forward.inputs
        for_upstream = REGISTRY[transposed](x, y, g, *window, **forward.attrs)
        return [creation.zeros_like(x), creation.zeros_like(y), for_upstream, None, None]

    images = "orig_input: T, orig_output: T, grad: T"
    return _declare(name, images, "orig_input orig_output", gradient, pools)


MaxPoolV2 = _declare(pool_ops.MaxPool.name, "input: T", "input out", _pool_gradient)
MaxPoolGradV2 = _backward("MaxPoolGrad", "MaxPoolGradGradV2", pools=False)
MaxPoolGradGradV2 = _backward("MaxPoolGradGrad", "MaxPoolGradV2", pools=True)
