"""Jacobians: one backward pass, vectorised over the rows of an identity matrix as its seeds."""

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from keenflow.autodiff.batching import vmap
from keenflow.core import dtypes, nest, shapes
from keenflow.core.dtypes import DIFFERENTIABLE
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import creation, joining, movement, one_hot, ranges, reduce, transposing
from keenflow.ops.batching import Sizes, joined, reshaped, sizes_of

if TYPE_CHECKING:
    from keenflow.autodiff.tape import GradientTape


def jacobian(
    tape: "GradientTape",
    target: Any,
    sources: Any,
    unconnected: Any,
    parallel_iterations: int | None,
    use_pfor: bool,
) -> Any:
    """For each source, a tensor of shape `target.shape + source.shape`."""
    _check_tensor(target, "target")
    flat = nest.flatten(sources)
    sizes = _sizes(target)
    found = _stacked_gradients(
        tape, target, sizes, flat, unconnected, parallel_iterations, use_pfor
    )
    for place, (source, rows) in enumerate(zip(flat, found, strict=True)):
        if rows is not None:
            found[place] = reshaped(rows, sizes, sizes_of(rows)[1:])
            found[place].set_shape(target.shape.concatenate(source.shape))
    return nest.pack_sequence_as(sources, found)


def batch_jacobian(
    tape: "GradientTape",
    target: Any,
    source: Any,
    unconnected: Any,
    parallel_iterations: int | None,
    use_pfor: bool,
) -> Tensor:
    """A tensor of shape `target.shape + source.shape[1:]`. The rows must be independent."""
    _check_tensor(target, "target")
    _check_tensor(source, "source")
    if min(len(target._shape or ()), len(source._shape or ())) < 2 or not shapes.compatible(
        target._shape[:1], source._shape[:1]
    ):
        raise ValueError(
            "batch_jacobian needs a target and a source of rank 2 or more and of one first size, "
            f"but their shapes are {target.shape} and {source.shape}."
        )
    sizes = _sizes(target)
    (rows,) = _stacked_gradients(
        tape, target, sizes[1:], [source], unconnected, parallel_iterations, use_pfor
    )
    result: Any
    if rows is None:
        result = creation.zeros(joined(sizes, _sizes(source)[1:]), target._dtype)
    else:
        rows.set_shape((None, *source._shape))
        swapped = transposing.transpose(rows, (1, 0, *range(2, len(source._shape) + 1)))
        # This fails if the first sizes turn out to differ.
        result = reshaped(swapped, sizes, _sizes(source)[1:])
    result.set_shape(target._shape + source._shape[1:])
    return result


def _check_tensor(value: Any, argument: str) -> None:
    if not isinstance(value, TensorLike):
        raise TypeError(f"Argument `{argument}` should be a tensor or a variable, not {value!r}.")


def _sizes(x: Any) -> Sizes:
    """A tuple of ints and scalar tensors; or a vector, if even the rank is unknown."""
    if shapes.is_known(x._shape):
        return x._shape
    sizes = sizes_of(x._as_tensor())
    if x._shape is None:
        return sizes
    return tuple(sizes[axis] if size is None else size for axis, size in enumerate(x._shape))


def _stacked_gradients(
    tape: "GradientTape",
    target: Any,
    sizes: Sizes,
    sources: list[Any],
    unconnected: Any,
    parallel_iterations: int | None,
    use_pfor: bool,
) -> list[Any]:
    """The gradients for each place in the target's last axes, which have `sizes`, stacked."""
    if use_pfor and parallel_iterations is not None and operator.index(parallel_iterations) < 2:
        raise ValueError(
            f"parallel_iterations must be None or at least 2, not {parallel_iterations}. For one "
            "row at a time, pass experimental_use_pfor=False."
        )
    persistent = tape._persistent
    if not use_pfor and not persistent and local.state.context is None:
        raise RuntimeError(
            "An eager Jacobian with experimental_use_pfor=False needs a tape with persistent=True."
        )
    count = (
        reduce.reduce_prod(sizes)
        if isinstance(sizes, Tensor)
        else functools.reduce(operator.mul, sizes, 1)
    )
    dtype = target._dtype if target._dtype in DIFFERENTIABLE else dtypes.float32
    whole = _sizes(target)
    stretches = target._shape is not None and len(sizes) < len(whole)

    def gradients(place: Tensor) -> Any:
        seed = reshaped(one_hot.one_hot(place, count, dtype=dtype), sizes)
        if stretches:
            seed = movement.broadcast_to(seed, joined(whole))
        return tape.gradient(target, sources, seed, unconnected)

    if tape._active and not persistent:
        tape._stop()
    tape._persistent = True
    try:
        found = _for_each_place(gradients, count, parallel_iterations if use_pfor else 1)
    finally:
        tape._persistent = persistent
    if not persistent:
        tape._release()
    return found


def _for_each_place(gradients: Callable[[Tensor], Any], count: Any, step: int | None) -> list[Any]:
    """`step` places at a time. Without a while loop, a count that is not known takes one pass."""
    if step is None or isinstance(count, Tensor) or not count:
        return list(vmap(gradients, [ranges.range(count)], count))
    if step == 1:
        parts = [gradients(creation.constant(place)) for place in range(count)]
    else:
        spans = [(start, min(start + step, count)) for start in range(0, count, step)]
        parts = [vmap(gradients, [ranges.range(*span)]) for span in spans]
    join = joining.stack if step == 1 else joining.concat
    return [None if each[0] is None else join(each, 0) for each in zip(*parts, strict=True)]
