"""The approximate top k. As on TensorFlow's CPU, the answer is exact, so any recall is met."""

from collections import namedtuple
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.ops import sorting

_Found = namedtuple("_Found", ["values", "indices"])


def approx_top_k(
    input: Any,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
    name: str | None = None,
) -> Any:
    """The `k` greatest or least `values` along an axis, best first, and their `indices`."""
    if not 0 < recall_target <= 1:
        raise invalid(f"`recall_target` must be in (0, 1], but is {recall_target}")
    if not aggregate_to_topk:
        raise NotImplementedError("approx_top_k has no `aggregate_to_topk=False`.")
    rows = sorting.swapped(to_tensor(input), reduction_dimension)
    values, places = sorting.top_k(rows if is_max_k else sorting.turned(rows), k)
    found = values if is_max_k else sorting.turned(values), places
    return _Found(*[sorting.swapped(x, reduction_dimension) for x in found])


def _with_direction(is_max_k: bool) -> Any:
    def find(
        operand: Any,
        k: int,
        reduction_dimension: int = -1,
        recall_target: float = 0.95,
        reduction_input_size_override: int = -1,
        aggregate_to_topk: bool = True,
        name: str | None = None,
    ) -> Any:
        options = (is_max_k, reduction_input_size_override, aggregate_to_topk)
        return approx_top_k(operand, k, reduction_dimension, recall_target, *options)

    return find


approx_max_k = _with_direction(True)
approx_min_k = _with_direction(False)
