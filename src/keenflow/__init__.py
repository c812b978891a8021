"""TensorFlow's eager runtime, rebuilt in pure Python. Use it as `import keenflow as tf`."""

import sys as _sys
import typing as _typing

from keenflow.api import _namespaces
from keenflow.api._configuration import device
from keenflow.autodiff.custom import custom_gradient, grad_pass_through, recompute_grad
from keenflow.autodiff.registry import RegisterGradient, no_gradient
from keenflow.autodiff.tape import GradientTape, UnconnectedGradients
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    resource,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from keenflow.core.dtypes import float16 as half
from keenflow.core.dtypes import float64 as double
from keenflow.core.naming import name_scope
from keenflow.core.tensor import Tensor, is_tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec, type_spec_from_value
from keenflow.core.type_spec import TypeSpec
from keenflow.core.version import VERSION as __version__
from keenflow.function import single_ops as _single_ops  # noqa: F401 (it compiles large eager ops)
from keenflow.function.modes import executing_eagerly, init_scope
from keenflow.function.polymorphic import function
from keenflow.ops import operators as _operators  # noqa: F401 (it gives tensors their operators)
from keenflow.ops.argmax import argmax, argmin
from keenflow.ops.arithmetic import (
    add,
    add_n,
    divide,
    multiply,
    negative,
    realdiv,
    square,
    subtract,
    truediv,
)
from keenflow.ops.cast import cast
from keenflow.ops.comparison import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equal,
    where,
)
from keenflow.ops.complex_numbers import complex
from keenflow.ops.creation import (
    constant,
    convert_to_tensor,
    fill,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from keenflow.ops.gathering import boolean_mask, gather
from keenflow.ops.grids import eye, linspace
from keenflow.ops.joining import concat, stack
from keenflow.ops.linalg import matmul
from keenflow.ops.logical import logical_and, logical_not, logical_or
from keenflow.ops.measures import rank, shape, size
from keenflow.ops.movement import (
    broadcast_to,
    expand_dims,
    identity,
    reshape,
    squeeze,
    stop_gradient,
)
from keenflow.ops.norms import clip_by_global_norm, clip_by_norm, norm
from keenflow.ops.one_hot import one_hot
from keenflow.ops.piecewise import abs, clip_by_value, floor, maximum, minimum, round, sign
from keenflow.ops.ranges import range
from keenflow.ops.reduce import (
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)
from keenflow.ops.slice_ops import slice, strided_slice
from keenflow.ops.splitting import split, unstack
from keenflow.ops.tiling import tile
from keenflow.ops.transcendental import cos, exp, pow, sigmoid, sin, sqrt, tanh
from keenflow.ops.transposing import transpose
from keenflow.ops.variable import Variable, VariableAggregation, VariableSynchronization

if _typing.TYPE_CHECKING:
    # At run time each namespace is loaded on first use.
    from keenflow.api import bitwise as bitwise
    from keenflow.api import config as config
    from keenflow.api import dtypes as dtypes
    from keenflow.api import errors as errors
    from keenflow.api import experimental as experimental
    from keenflow.api import linalg as linalg
    from keenflow.api import math as math
    from keenflow.api import nest as nest
    from keenflow.api import nn as nn
    from keenflow.api import random as random
    from keenflow.api import test as test

newaxis = None

__all__ = [
    "DType",
    "DeviceSpec",
    "GradientTape",
    "RegisterGradient",
    "Tensor",
    "TensorShape",
    "TensorSpec",
    "TypeSpec",
    "UnconnectedGradients",
    "Variable",
    "VariableAggregation",
    "VariableSynchronization",
    "__version__",
    "abs",
    "add",
    "add_n",
    "argmax",
    "argmin",
    "as_dtype",
    "bfloat16",
    "bool",
    "boolean_mask",
    "broadcast_to",
    "cast",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "complex",
    "complex64",
    "complex128",
    "concat",
    "constant",
    "convert_to_tensor",
    "cos",
    "custom_gradient",
    "device",
    "divide",
    "double",
    "equal",
    "executing_eagerly",
    "exp",
    "expand_dims",
    "eye",
    "fill",
    "float16",
    "float32",
    "float64",
    "floor",
    "function",
    "gather",
    "grad_pass_through",
    "greater",
    "greater_equal",
    "half",
    "identity",
    "init_scope",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_tensor",
    "less",
    "less_equal",
    "linspace",
    "logical_and",
    "logical_not",
    "logical_or",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "name_scope",
    "negative",
    "newaxis",
    "no_gradient",
    "norm",
    "not_equal",
    "one_hot",
    "ones",
    "ones_like",
    "pow",
    "range",
    "rank",
    "realdiv",
    "recompute_grad",
    "reduce_all",
    "reduce_any",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "reshape",
    "resource",
    "round",
    "shape",
    "sigmoid",
    "sign",
    "sin",
    "size",
    "slice",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "stop_gradient",
    "strided_slice",
    "string",
    "subtract",
    "tanh",
    "tile",
    "transpose",
    "truediv",
    "type_spec_from_value",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unstack",
    "variant",
    "where",
    "zeros",
    "zeros_like",
]

_namespaces.publish(_sys.modules[__name__])
