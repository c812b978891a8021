"""Matrix products."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath, offload, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, DType
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike
from keenflow.ops import accumulate, batching, broadcasting, cast, complex_numbers, movement
from keenflow.ops.flags import as_flag

__all__ = ["matmul"]

_Kernel = Callable[[Array, Array], Any]
_MULTIPLIABLE = dtypes.NUMBERS - {dtypes.int8, dtypes.int16}
_HALVES = accumulate.HALVES


def _dot(a: Array, b: Array) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("not matrices")
    if a.dtype in _HALVES:
        return accumulate.in_float32(_dot, a, b)
    # `dot` is cheaper to call, but it takes a 1×1 matrix for a scalar, and 0 × NaN for 0.
    return a.dot(b) if a.size > 1 and b.size > 1 else np.matmul(a, b)


def _matmul_kernel(transpose_a: bool, transpose_b: bool, grad_a: bool, grad_b: bool) -> _Kernel:
    if transpose_a:
        return (lambda a, b: _dot(a.T, b.T)) if transpose_b else lambda a, b: _dot(a.T, b)
    return (lambda a, b: _dot(a, b.T)) if transpose_b else _dot


def _batch_matmul(x: Array, y: Array, adj_x: bool, adj_y: bool, **hints: bool) -> Any:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError("not matrices")
    x, y = _adjoint(x) if adj_x else x, _adjoint(y) if adj_y else y
    if y.ndim == 2 and x.size and x.flags.c_contiguous:
        # One tall product is faster than a stack of short ones.
        return _dot(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    return accumulate.in_float32(np.matmul, x, y) if x.dtype in _HALVES else np.matmul(x, y)


def _adjoint(x: Array) -> Array:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def _product_shape(a: Shape, b: Shape, flip_a: bool, flip_b: bool) -> Shape:
    for shape in (a, b):
        if shape is not None and len(shape) < 2:
            raise errors.invalid(f"An operand of shape {shapes.show(shape)} is not a matrix")
    rows, inner_a = (None, None) if a is None else a[:-3:-1] if flip_a else a[-2:]
    inner_b, columns = (None, None) if b is None else b[:-3:-1] if flip_b else b[-2:]
    if not shapes.compatible((inner_a,), (inner_b,)):
        raise errors.invalid(
            f"Cannot multiply {shapes.show(a)}{' transposed' * flip_a} by {shapes.show(b)}"
            f"{' transposed' * flip_b}: the inner sizes {inner_a} and {inner_b} must be equal"
        )
    batch = None if a is None or b is None else shapes.broadcast(a[:-2], b[:-2])
    return None if batch is None else (*batch, rows, columns)


def _matmul_shape(a: Operand, b: Operand, transpose_a: bool, transpose_b: bool, **_: bool) -> Shape:
    first, second = [(None, None) if x.shape is None else x.shape for x in (a, b)]
    if len(first) > 2 or len(second) > 2:
        raise errors.invalid(f"{shapes.show(first)} and {shapes.show(second)} must be matrices")
    return _product_shape(first, second, transpose_a, transpose_b)


def _lower(m: Builder, a: Term, b: Term, flip_a: bool, flip_b: bool) -> Term:
    def flipped(x: Term) -> Term:
        rank = len(x.shape)
        return m.transpose(x, [*range(rank - 2), rank - 1, rank - 2])

    return m.matmul(flipped(a) if flip_a else a, flipped(b) if flip_b else b)


def _matmul_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    a, b = forward.inputs
    flip_a, flip_b = forward.attrs["transpose_a"], forward.attrs["transpose_b"]
    if g._dtype in COMPLEX:
        a = complex_numbers.conj(a) if needs[1] else a
        b = complex_numbers.conj(b) if needs[0] else b
    return _operand_gradients(_MATRICES, a, b, flip_a, flip_b, g, needs)


def _batch_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    x, y = forward.inputs
    flip_x, flip_y = forward.attrs["adj_x"], forward.attrs["adj_y"]
    # A matrix shared by the whole batch gets one tall product, not a stack of them to add up.
    shared = needs[1] and not flip_x and _rank(y) == 2 and _width(x) and _width(g)
    wanted = (needs[0], needs[1] and not shared)
    gradients = [
        found
        if found is None
        else broadcasting.sum_to_shape(found, broadcasting.input_shape(forward, position))
        for position, found in enumerate(
            _operand_gradients(_BATCHES, x, y, flip_x, flip_y, g, wanted)
        )
    ]
    if shared:
        x, g = [movement.reshape(t, (-1, _width(t))) for t in (complex_numbers.conj(x), g)]
        gradient = _MATRICES[True, False](*((g, x) if flip_y else (x, g)))
        gradients[1] = complex_numbers.conj(gradient) if flip_y else gradient
    return gradients


def _rank(x: Any) -> int | None:
    shape = x if type(x) is tuple else x._shape
    return None if shape is None else len(shape)


def _width(x: Tensor) -> int | None:
    return None if x._shape is None else x._shape[-1]


def _operand_gradients(
    products: dict[tuple[bool, bool], fastpath.Binary],
    a: Tensor,
    b: Tensor,
    flip_a: bool,
    flip_b: bool,
    g: Tensor,
    needs: Sequence[bool],
) -> list[Tensor | None]:
    for_a = for_b = None
    if needs[0]:
        for_a = products[flip_b, True](b, g) if flip_a else products[False, not flip_b](g, b)
    if needs[1]:
        for_b = products[True, flip_a](g, a) if flip_b else products[not flip_a, False](a, g)
    return [for_a, for_b]


MatMul = Op(
    "MatMul",
    "a: T, b: T",
    "product: T",
    types={"T": _MULTIPLIABLE},
    attrs={"transpose_a": False, "transpose_b": False, "grad_a": False, "grad_b": False},
    kernel=lambda a, b, **attrs: _matmul_kernel(**attrs)(a, b),
    specialize=_matmul_kernel,
    shape=_matmul_shape,
    lower=lambda m, a, b, transpose_a, transpose_b, **_: _lower(m, a, b, transpose_a, transpose_b),
    saves={"a": "b", "b": "a"},
    gradient=_matmul_gradient,
    batch=lambda batch: _product(
        batch.inputs[0], batch.inputs[1], batch.attrs["transpose_a"], batch.attrs["transpose_b"]
    ),
)

BatchMatMulV2 = Op(
    "BatchMatMulV2",
    "x: T, y: T",
    "output: T",
    types={"T": _MULTIPLIABLE | {dtypes.int16}},
    attrs={"adj_x": False, "adj_y": False, "grad_x": False, "grad_y": False},
    kernel=_batch_matmul,
    shape=lambda x, y, adj_x, adj_y, **_: _product_shape(x.shape, y.shape, adj_x, adj_y),
    lower=lambda m, x, y, adj_x, adj_y, **_: _lower(m, x, y, adj_x, adj_y),
    saves={"x": "y", "y": "x"},
    gradient=_batch_gradient,
    batch=batching.broadcast(2, 2),
)

_FLIPS = [(first, second) for first in (False, True) for second in (False, True)]
_MATRICES = {(a, b): fastpath.binary(MatMul, transpose_a=a, transpose_b=b) for a, b in _FLIPS}
_BATCHES = {(x, y): fastpath.binary(BatchMatMulV2, adj_x=x, adj_y=y) for x, y in _FLIPS}

_array_dot: Any = np.ndarray.dot
_PLAIN = MatMul.complete({})
_DIRECT = _MULTIPLIABLE - {dtypes.float16, dtypes.bfloat16}


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product over the last two axes. The other axes broadcast.

    `a_is_sparse`, `b_is_sparse`, `grad_a` and `grad_b` are hints that do not change the result.
    """
    try:
        if type(a) is not EagerTensor:
            a = a._as_tensor() if isinstance(a, TensorLike) else to_tensor(a)
        if type(b) is not EagerTensor:
            b = b._as_tensor() if isinstance(b, TensorLike) else to_tensor(b, hint=a._dtype)
    except NotDense as refusal:
        return refusal.retry(
            "matmul", a, b, transpose_a, transpose_b, adjoint_a, adjoint_b, output_type
        )
    if (
        transpose_a is not False
        or transpose_b is not False
        or adjoint_a is not False
        or adjoint_b is not False
        or output_type is not None
    ):
        a, b = _widened(a, b, output_type)
        return _product(a, b, transpose_a, transpose_b, adjoint_a, adjoint_b)
    # `fastpath.binary` written out for two plain matrices: a call more would cost a third more.
    state = local.state
    if type(a) is EagerTensor and type(b) is EagerTensor and state.plain:
        dtype, x, y = a._dtype, a._value, b._value
        if dtype is b._dtype and dtype in _DIRECT and x.ndim == 2 and y.ndim == 2 and len(y) > 1:
            if offload.is_watching and (x.size >= offload.LARGE or y.size >= offload.LARGE):
                return _MATRICES[False, False](a, b)
            out = EagerTensor()
            try:
                out._value = state.run(_array_dot, x, y)
            except Exception:
                pass
            else:
                out._dtype = dtype
                out._node = None
                if state.watcher is not None and (a._node is not None or b._node is not None):
                    state.watcher.record_one(MatMul, (a, b), _PLAIN, out)
                return out
    return _product(a, b)


def _widened(a: Tensor, b: Tensor, output_type: Any) -> tuple[Tensor, Tensor]:
    """The operands in `output_type`. Only bytes can be widened, to int32."""
    wanted: DType | None = None if output_type is None else dtypes.as_dtype(output_type)
    if wanted is None or wanted is a._dtype is b._dtype:
        return a, b
    if wanted is dtypes.int32 and {a._dtype, b._dtype} <= {dtypes.int8, dtypes.uint8}:
        return cast.cast(a, wanted), cast.cast(b, wanted)
    message = f"No MatMul kernel takes {a._dtype.name} and {b._dtype.name} to {wanted.name}"
    raise errors.NotFoundError(None, None, message)


def _product(
    a: Tensor,
    b: Tensor,
    transpose_a: Any = False,
    transpose_b: Any = False,
    adjoint_a: Any = False,
    adjoint_b: Any = False,
) -> Tensor:
    batched = _is_batch(a, "a") | _is_batch(b, "b")
    a, flip_a = _oriented(a, "a", transpose_a, adjoint_a, batched)
    b, flip_b = _oriented(b, "b", transpose_b, adjoint_b, batched)
    return (_BATCHES if batched else _MATRICES)[flip_a, flip_b](a, b)


def _is_batch(x: Tensor, argument: str) -> bool:
    shape = x._shape
    if shape is not None and len(shape) < 2:
        raise ValueError(
            f"`{argument}` of matmul has shape {shapes.show(shape)}: it needs two axes."
        )
    return shape is None or len(shape) > 2


def _oriented(
    x: Tensor, argument: str, transpose: Any, adjoint: Any, batched: bool
) -> tuple[Tensor, bool]:
    """An operand and its flag. MatMul's flag transposes, and BatchMatMulV2's takes the adjoint."""
    if type(transpose) is not bool or type(adjoint) is not bool:
        transpose = as_flag(transpose, f"transpose_{argument}")
        adjoint = as_flag(adjoint, f"adjoint_{argument}")
    if transpose and adjoint:
        raise ValueError(f"matmul takes `transpose_{argument}` or `adjoint_{argument}`, not both.")
    if x._dtype in COMPLEX and (transpose if batched else adjoint):
        x = complex_numbers.conj(x)
    return x, transpose or adjoint
