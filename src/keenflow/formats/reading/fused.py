"""The ops that optimisers of graphs have fused, as their parts. The compiler fuses them anew."""

from collections.abc import Sequence
from typing import Any

from keenflow.core import errors
from keenflow.core.tensor import Tensor
from keenflow.formats.reading import handles
from keenflow.formats.reading.sites import Site, run

_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Tanh", "Sigmoid")


def _normalized(x: Any, mean: Any, variance: Any, scale: Any, offset: Any, epsilon: float) -> Any:
    return (x - mean) * (run("Rsqrt", variance + epsilon) * scale) + offset


def _then(site: Site, x: Any, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """Applies the node's `fused_ops`, each of which takes its own operands from the list."""
    rest = iter(operands)
    layout = site.attr("data_format", "string", "NHWC")
    for name in site.attr("fused_ops", "list(string)", ()):
        if name == "BiasAdd":
            x = run(name, x, next(rest, None), data_format=layout)
        elif name == "Add":
            x = x + next(rest, None)
        elif name == "FusedBatchNorm":
            shape = [-1, 1, 1] if layout == "NCHW" else [-1]
            scale, offset, mean, variance = [run("Reshape", each, shape) for each in rest]
            x = _normalized(x, mean, variance, scale, offset, site.attr("epsilon", "float", 1e-4))
        elif name == "LeakyRelu":
            x = run(name, x, alpha=site.attr("leakyrelu_alpha", "float", 0.2))
        elif name == "Prelu":
            x = run("Relu", x) - next(rest, None) * run("Relu", -x)
        elif name in ("GeluApproximate", "GeluExact"):
            from keenflow.ops.gated import gelu

            x = gelu(x, approximate=name == "GeluApproximate")
        elif name in _ACTIVATIONS:
            x = run(name, x)
        else:
            raise errors.UnimplementedError(None, None, f"The fused op {name!r} is not built")
    return [x]


@handles("_FusedMatMul", "product")
@handles("_FusedConv2D _FusedDepthwiseConv2dNative")
def _product(site: Site, x: Tensor, weights: Tensor, *operands: Tensor) -> Sequence[Tensor]:
    return _then(site, site.run_as(site.node.op.removeprefix("_Fused"), x, weights), operands)


@handles("_FusedBatchNormEx", "y")
def _batch_norm(site: Site, *inputs: Tensor) -> Sequence[Tensor]:
    """Its other outputs are for its gradient's op."""
    y = sum(inputs[5:], site.run_as("FusedBatchNormV3", *inputs[:5])[0])
    activation = site.attr("activation_mode", "string", "Identity")
    if activation not in ("Identity", *_ACTIVATIONS):
        raise errors.UnimplementedError(None, None, f"The fused op {activation!r} is not built")
    return [run(activation, y)]


@handles("FusedPadConv2D")
def _padded(site: Site, x: Tensor, paddings: Tensor, weights: Tensor) -> Sequence[Tensor]:
    return [site.run_as("Conv2D", site.run_as("MirrorPad", x, paddings), weights)]


@handles("FusedResizeAndPadConv2D")
def _resized(site: Site, x: Tensor, size: Tensor, *rest: Tensor) -> Sequence[Tensor]:
    corners = site.attr("resize_align_corners", "bool", False)
    resized = run("Cast", run("ResizeBilinear", x, size, align_corners=corners), DstT=x._dtype)
    return _padded(site, resized, *rest)


@handles("BatchNormWithGlobalNormalization", "result")
def _global_norm(site: Site, x: Any, mean: Any, variance: Any, offset: Any, scale: Any) -> Any:
    scale = scale if site.attr("scale_after_normalization", "bool") else 1
    return [_normalized(x, mean, variance, scale, offset, site.attr("variance_epsilon", "float"))]


@handles("TopK", "values indices")
def _top_k(site: Site, x: Tensor) -> Sequence[Tensor]:
    return list(site.run_as("TopKV2", x, site.attr("k", "int")))
