"""`tf.cond`, `tf.case` and `tf.switch_case`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest, shapes
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike, is_tensor
from keenflow.function.control.regions import Region, close
from keenflow.function.control.structured import record_case, truth
from keenflow.ops import arithmetic, cast, checks, comparison, creation, shape_ops
from keenflow.ops.indexed_slices import IndexedSlices

__all__ = ["case", "cond", "switch_case"]

Branch = Callable[[], Any]


def cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
) -> Any:
    """What `true_fn` returns if `pred` holds, and otherwise what `false_fn` does."""
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("tf.cond needs a callable `true_fn` and a callable `false_fn`.")
    if local.state.context is None or isinstance(pred, bool | np.bool_):
        return true_fn() if truth(pred) else false_fn()
    return branch(as_predicate(pred), [false_fn, true_fn], "tf.cond")


def smart_cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
) -> Any:
    """`cond`, which calls only one of the functions if `pred` is known while tracing."""
    known = shape_ops.get_static_value(pred) if is_tensor(pred) else pred
    return cond(pred if known is None else bool(known), true_fn, false_fn)


def as_predicate(pred: Any) -> Tensor:
    tensor = to_tensor(pred)
    if shapes.element_count(tensor._shape) not in (1, None):
        raise ValueError(f"A condition must have one element, but has the shape {tensor.shape}.")
    if tensor._dtype is dtypes.bool:
        return tensor
    return comparison.not_equal(tensor, creation.scalar(0, tensor._dtype))


def branch(selector: Tensor, functions: Sequence[Branch], title: str) -> Any:
    """Traces every function. The results are those of `functions[selector]`, or of the last."""
    regions = [Region(f"branch_{index}") for index in range(len(functions))]
    returned: list[Any] = [None] * len(functions)
    # The true branch of a conditional comes first, as it does in the program.
    order = range(len(functions))
    for index in reversed(order) if selector._dtype is dtypes.bool else order:
        with regions[index].entered():
            returned[index] = [functions[index]()]
    return join_branches(selector, regions, returned, title, ["the result"])[0]


def join_branches(
    selector: Tensor,
    regions: Sequence[Region],
    returned: Sequence[Sequence[Any]],
    title: str,
    names: Sequence[str],
) -> Any:
    """The op for regions that have been traced. Each has returned a nest for each of `names`."""
    returned = _with_one_index_dtype(regions, returned)
    columns = [
        (name, column)
        for name, *nests in zip(names, *returned, strict=True)
        for column in _columns(nests, f"The branches of {title} disagree on {name}")
    ]
    given = [(name, column) for name, column in columns if column[0] is not None]
    for index, region in enumerate(regions):
        with region.entered():
            region.returns([_converted(column, index, name) for name, column in given])
    for (name, _), *values in zip(given, *[x.graph.outputs for x in regions], strict=True):
        if len({value.dtype for value in values}) > 1:
            found = " and ".join(value.dtype.name for value in values)
            raise TypeError(f"The branches of {title} give {name} the dtypes {found}.")
    branches, captures = close(*regions)
    results = iter(record_case(selector, captures, branches))
    flat = [None if column[0] is None else next(results) for _, column in columns]
    return nest.pack_like_all(returned, flat)


def _with_one_index_dtype(regions: Sequence[Region], returned: Sequence[Any]) -> Sequence[Any]:
    """Where the branches' `IndexedSlices` differ in the dtype of their indices, all get int64."""
    leaves = [*map(nest.flatten, returned)]
    is_changed = False
    for place, column in enumerate(zip(*leaves, strict=False)):
        are_slices = all(isinstance(x, IndexedSlices) for x in column)
        if are_slices and len({x.indices.dtype for x in column}) > 1:
            is_changed = True
            for region, own, x in zip(regions, leaves, column, strict=True):
                with region.entered():
                    wide = cast.cast(x.indices, dtypes.int64)
                own[place] = IndexedSlices(x.values, wide, x.dense_shape)
    return [*map(nest.pack_sequence_as, returned, leaves)] if is_changed else returned


def _columns(nests: Sequence[Any], complaint: str) -> list[tuple[Any, ...]]:
    """For each leaf, what every branch has in its place."""
    if len({x is None for x in nests}) > 1:
        raise ValueError(f"{complaint}: it is None in only some of them.")
    for other in nests[1:]:
        try:
            nest.assert_same_structure(nests[0], other, check_types=False, expand_composites=True)
        except ValueError as error:
            raise TypeError(f"{complaint}. {error}") from None
    columns = list(zip(*[nest.flatten(x, expand_composites=True) for x in nests], strict=True))
    if any(len({leaf is None for leaf in column}) > 1 for column in columns):
        raise ValueError(f"{complaint}: a part is None in only some of {nests}.")
    return columns


def _converted(column: Sequence[Any], index: int, name: str) -> Tensor:
    """A Python value takes the dtype of the tensor that another branch returns."""
    hint = dtype_among(column)
    try:
        return to_tensor(column[index], hint=hint)
    except ValueError as error:
        raise TypeError(f"A branch gives {name} a value that is no tensor. {error}") from None


def switch_case(
    branch_index: Any,
    branch_fns: Sequence[Any] | Mapping[int, Branch],
    default: Branch | None = None,
    name: str = "switch_case",
) -> Any:
    """What the function with that index returns; for any other index, `default` or the last."""
    if not isinstance(branch_index, TensorLike) or not branch_index._dtype.is_integer:
        raise TypeError(f"`branch_index` must be an integer tensor, not {branch_index!r}.")
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    if not pairs:
        raise ValueError("tf.switch_case needs at least one function in `branch_fns`.")
    pairs = list(enumerate(pairs)) if all(map(callable, pairs)) else pairs
    by_index = dict(pairs)
    if sorted(index for index, _ in pairs) != list(range(len(pairs))):
        raise ValueError(f"The indices of `branch_fns` must be 0, 1, 2, ..., not {list(by_index)}.")
    functions = [by_index[index] for index in range(len(pairs))] + ([default] if default else [])
    if not all(map(callable, functions)):
        raise TypeError("Every branch of tf.switch_case must be callable.")
    if local.state.context is None:
        index = truth(branch_index)
        return functions[index if 0 <= index < len(functions) else -1]()
    return branch(cast.cast(branch_index, dtypes.int64), functions, "tf.switch_case")


def case(
    pred_fn_pairs: Sequence[tuple[Any, Branch]],
    default: Branch | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """What the first function whose predicate holds returns, or else what `default` does."""
    if not isinstance(pred_fn_pairs, list | tuple):
        raise TypeError(f"`pred_fn_pairs` must be a list of pairs, not {pred_fn_pairs!r}.")
    for pred, function in pred_fn_pairs:
        if not (isinstance(pred, TensorLike) and pred._dtype is dtypes.bool and callable(function)):
            raise TypeError("Each pair of tf.case must be a bool tensor and a callable.")
    functions = [function for _, function in pred_fn_pairs] + ([default] if default else [])
    if not functions:
        raise ValueError("tf.case needs a pair or a default.")
    index, holding = to_tensor(len(pred_fn_pairs)), to_tensor(0)
    for place, (pred, _) in reversed(list(enumerate(pred_fn_pairs))):
        index = comparison.where(pred, place, index)
        holding = arithmetic.add(holding, cast.cast(pred, dtypes.int32))
    if exclusive:
        checks.Assert(holding <= 1, "More than one condition of an exclusive tf.case holds")
    if default is None:
        checks.Assert(holding > 0, "No condition of tf.case holds, and there is no default")
    results = switch_case(index, functions)
    is_single = isinstance(results, list | tuple) and len(results) == 1
    return results[0] if is_single and not strict else results
