"""A fast path for ops whose quickest NumPy call depends on the input's shape and dtype."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy import asarray, ndarray

from keenflow.core import dtypes, offload
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, TensorLike

_SHAPES_KEPT = 64


class Plan(NamedTuple):
    """The kernel for one shape and dtype, and the op's other inputs, which a tape must see."""

    kernel: Callable[[Array], Any]
    constants: tuple[Tensor, ...] = ()


def planned(
    op: Op,
    choose: Callable[[Array], Plan],
    otherwise: Callable[[Any], Tensor],
    attrs: Mapping[str, Any],
    with_options: Any = None,
) -> Callable[..., Tensor]:
    """Like `fastpath.unary`, for an op whose result has the dtype of its input.

    `choose` is asked once for each shape and dtype. `otherwise` serves all that is not an eager
    tensor or a variable, and reports errors. The result can itself be a public reduction, which
    saves a call: it hands an `axis` or `keepdims` on to `with_options`.
    """
    plans: dict[DType, dict[tuple[int, ...], tuple[Any, ...]]] = {dtype: {} for dtype in dtypes.ANY}

    def first_call(x: EagerTensor) -> Tensor:
        result = otherwise(x)
        kept = plans[x._dtype]
        if len(kept) >= _SHAPES_KEPT:
            kept.clear()
        kernel, constants = choose(x._value)
        if x._value.size >= offload.LARGE:
            kernel = offload.for_large(op, attrs, kernel, [*map(asarray, constants)])
        kept[x._value.shape] = kernel, constants
        return result

    def call(
        input_tensor: Any, axis: Any = None, keepdims: Any = False, name: str | None = None
    ) -> Any:
        if axis is not None or keepdims is not False:
            return with_options(input_tensor, axis, keepdims)
        x, state = input_tensor, local.state
        if type(x) is not EagerTensor or not state.plain:
            if isinstance(x, Tensor) or not isinstance(x, TensorLike):
                return otherwise(x)
            return call(x._as_tensor())
        out = EagerTensor()
        try:
            kernel, constants = plans[x._dtype][x._value.shape]
            value = state.run(kernel, x._value)
        except Exception:
            pass
        else:
            out._value = value if type(value) is ndarray else asarray(value)
            out._dtype = x._dtype
            out._node = None
            if x._node is not None and state.watcher is not None:
                state.watcher.record_one(op, (x, *constants), attrs, out)
            return out
        return first_call(x)

    return call
