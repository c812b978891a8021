"""Comparisons, tests for NaN and infinity, and choosing elements by a condition."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath, offload, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.dtypes import FLOATS, NUMBERS, PLAIN, REALS, WIDE_FLOATS
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike, wrap
from keenflow.ops import batching
from keenflow.ops.kinds import elementwise

__all__ = [
    "equal",
    "greater",
    "greater_equal",
    "is_finite",
    "is_inf",
    "is_nan",
    "less",
    "less_equal",
    "not_equal",
    "where",
]

# From these sizes on, a kernel with more NumPy calls is the quicker one.
_FEW_FLAGS = 512
_MANY_STRINGS = 1024


def _ordering(name: str, kernel: Any, element: Any) -> Op:
    return elementwise(
        name,
        "x: T, y: T",
        output="z: bool",
        dtypes=REALS,
        kernel=kernel,
        element=element,
        gradient=None,
    )


def _float_test(name: str, kernel: Any, element: Any) -> Op:
    return elementwise(
        name, "x: T", output="y: bool", dtypes=FLOATS, kernel=kernel, element=element, gradient=None
    )


def _clash(a: Shape, b: Shape) -> bool:
    try:
        shapes.broadcast(a, b)
    except errors.InvalidArgumentError:
        return True
    return False


def _equality_shape(x: Operand, y: Operand, incompatible_shape_error: bool) -> Shape:
    if not incompatible_shape_error and x.shape is not None and y.shape is not None:
        if _clash(x.shape, y.shape):
            return ()
        # Sizes that turn out to clash make the result a scalar, so not even its rank is known.
        # As in TensorFlow, two unknown sizes are taken to agree.
        for m, n in zip(reversed(x.shape), reversed(y.shape), strict=False):
            if (m is None) != (n is None) and (n if m is None else m) != 1:
                return None
    return shapes.broadcast(x.shape, y.shape)


def _compare_strings(ufunc: np.ufunc, x: Array, y: Array) -> Any:
    """Most of a padded tensor is one and the same object, which its address tells at once."""
    if y.ndim or x.size < _MANY_STRINGS:
        return ufunc(x, y)
    (others,) = (np.frombuffer(x.tobytes(), np.intp) != id(y.item())).nonzero()
    if 2 * len(others) > x.size:
        return ufunc(x, y)
    result = np.full(x.shape, ufunc(y, y))
    result.ravel()[others] = ufunc(x.take(others), y)
    return result


def _equality(name: str, ufunc: np.ufunc, element: Callable[..., Term], on_clash: bool) -> Op:
    """Unless `incompatible_shape_error` is set, shapes that clash give the scalar `on_clash`."""

    def kernel(x: Array, y: Array, incompatible_shape_error: bool) -> Any:
        if not incompatible_shape_error and _clash(x.shape, y.shape):
            return on_clash
        return compare(x, y)

    def compare(x: Array, y: Array) -> Any:
        return _compare_strings(ufunc, x, y) if x.dtype.hasobject else ufunc(x, y)

    def lower(m: Builder, x: Term, y: Term, incompatible_shape_error: bool) -> Term:
        return m.literal(on_clash, dtypes.bool) if _clash(x.shape, y.shape) else element(m, x, y)

    def batch_rule(batch: batching.Batch) -> Any:
        if not batch.attrs["incompatible_shape_error"]:
            if _clash(*batch.shapes):
                return batching.Shared(to_tensor(on_clash))
            if not all(map(shapes.is_known, batch.shapes)):
                raise batching.NotBatched
        return batching.elementwise(batch)

    return Op(
        name,
        "x: T, y: T",
        "z: bool",
        types={"T": PLAIN},
        attrs={"incompatible_shape_error": True},
        kernel=kernel,
        specialize=lambda incompatible_shape_error: compare,
        shape=_equality_shape,
        lower=lower,
        batch=batch_rule,
        gradient=not_differentiable,
    )


Equal = _equality("Equal", np.equal, lambda m, x, y: m.equal(x, y), on_clash=False)
NotEqual = _equality("NotEqual", np.not_equal, lambda m, x, y: m.not_equal(x, y), on_clash=True)
Less = _ordering("Less", np.less, lambda m, x, y: x < y)
LessEqual = _ordering("LessEqual", np.less_equal, lambda m, x, y: x <= y)
Greater = _ordering("Greater", np.greater, lambda m, x, y: x > y)
GreaterEqual = _ordering("GreaterEqual", np.greater_equal, lambda m, x, y: x >= y)
IsNan = _float_test("IsNan", np.isnan, lambda m, x: m.not_equal(x, x))
IsInf = _float_test("IsInf", np.isinf, lambda m, x: m.equal(m.abs(x), math.inf))
IsFinite = _float_test("IsFinite", np.isfinite, lambda m, x: m.abs(x) < math.inf)

SelectV2 = elementwise(
    "SelectV2",
    "condition: bool, t: T, e: T",
    dtypes=PLAIN,
    kernel=np.where,
    element=lambda m, condition, t, e: m.select(condition, t, e),
    gradient=[
        None,
        lambda g, condition: where(condition, g, 0),
        lambda g, condition: where(condition, 0, g),
    ],
    holomorphic=False,
)


def _where_shape(condition: Operand) -> Shape:
    return None, None if condition.shape is None else len(condition.shape)


def _true_indices(condition: Array) -> Array:
    if not condition.ndim:
        raise errors.invalid("The condition must have a rank of at least 1, but is a scalar")
    # NumPy searches only a vector of bool without a branch for each element.
    (rest,) = condition.astype(bool, copy=False).ravel().nonzero()
    if condition.ndim == 1:
        return rest[:, None]
    if condition.size <= _FEW_FLAGS:
        return np.array(condition.nonzero()).T.copy()
    found = np.empty((len(rest), condition.ndim), np.int64)
    for axis in range(condition.ndim - 1, 0, -1):
        size = condition.shape[axis]
        outer = rest // size
        np.subtract(rest, outer * size, found[:, axis])
        rest = outer
    found[:, 0] = rest
    return found


# The size of its result depends on the data, so it has no lowering and no batch rule.
Where = Op(
    "Where",
    "input: T",
    "index: int64",
    types={"T": NUMBERS | {dtypes.bool}},
    kernel=_true_indices,
    shape=_where_shape,
    gradient=not_differentiable,
    keywords={"input": "condition"},
)

equal = fastpath.binary(Equal, operator=True)
not_equal = fastpath.binary(NotEqual, operator=True)
less = fastpath.binary(Less, operator=True)
less_equal = fastpath.binary(LessEqual, operator=True)
greater = fastpath.binary(Greater, operator=True)
greater_equal = fastpath.binary(GreaterEqual, operator=True)
is_nan = fastpath.unary(IsNan)
is_inf = fastpath.unary(IsInf)
is_finite = fastpath.unary(IsFinite)
_where = fastpath.unary(Where)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere; without them, the indices where it holds."""
    try:
        if x is None or y is None:
            if x is not y:
                raise ValueError("where needs both x and y, or neither")
            return _where(condition)
        if not isinstance(x, TensorLike):
            x = to_tensor(x, dtype_among([y]))
        if not isinstance(y, TensorLike):
            y = to_tensor(y, x._dtype)
        return _select(condition, x, y)
    except NotDense as refusal:
        return refusal.retry("where", condition, x, y)


def _select(condition: Any, x: Any, y: Any) -> Any:
    """SelectV2, with the short path that `fastpath` gives to ops of one or two inputs."""
    state = local.state
    if (
        type(condition) is type(x) is type(y) is EagerTensor
        and state.plain
        and condition._dtype is dtypes.bool
        and x._dtype is y._dtype is not dtypes.resource
        and not (offload.is_watching and condition._value.size >= offload.LARGE)
    ):
        try:
            out = wrap(state.run(np.where, condition._value, x._value, y._value), x._dtype)
        except Exception:
            pass
        else:
            if state.watcher is not None and (x._node is not None or y._node is not None):
                state.watcher.record_one(SelectV2, (condition, x, y), {}, out)
            return out
    return SelectV2(condition, x, y)


def _approximately_equal(x: Array, y: Array, tolerance: float) -> Any:
    shapes.merge(x.shape, y.shape)
    return np.abs(x - y) <= tolerance


ApproximateEqual = elementwise(
    "ApproximateEqual",
    "x: T, y: T",
    output="z: bool",
    dtypes=WIDE_FLOATS,
    attrs={"tolerance": 1e-5},
    kernel=_approximately_equal,
    element=lambda m, x, y, tolerance: m.abs(x - y) <= tolerance,
    gradient=None,
    broadcasts=False,
)
