"""Ops that a newer one has replaced, and that old graphs still name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.tensor import Tensor
from keenflow.ops import batching
from keenflow.ops.joining import ConcatV2


class _Reordered(NamedTuple):
    """A `Forward` with its inputs in the newer op's order."""

    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    output: Any = None


def _axis_last(rule: Any) -> Callable[..., Any]:
    def reordered(axis: Any, *parts: Any) -> Any:
        if len(parts) < 2:
            raise invalid(f"At least 2 tensors are needed, not {len(parts)}")
        return rule(*parts, axis)

    return reordered


def _concat_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Any]:
    assert ConcatV2.gradient is not None
    axis, *parts = forward.inputs
    *gradients, _ = ConcatV2.gradient(_Reordered([*parts, axis], {}), upstream, [*needs[1:], False])
    return [None, *gradients]


Concat = Op(
    "Concat",
    "concat_dim: int32, values: N*T",
    "output: T",
    types={"T": dtypes.PLAIN},
    kernel=_axis_last(ConcatV2.kernel),
    shape=_axis_last(ConcatV2.shape),
    partial=_axis_last(ConcatV2.partial),
    lower=lambda m, axis, *parts: ConcatV2.lower(m, *parts, axis),  # type: ignore[misc]
    saves="concat_dim",
    gradient=_concat_gradient,
    batch=batching.mapped("values", axes="concat_dim"),
)
