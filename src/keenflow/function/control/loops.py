"""`tf.while_loop`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import nest, shapes
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import TypeSpec
from keenflow.function.control.conditionals import as_predicate
from keenflow.function.control.regions import Region, close
from keenflow.function.control.structured import record_while, truth
from keenflow.graph.ir import Value
from keenflow.ops import creation, logical, movement

__all__ = ["while_loop"]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds.

    In a function, each keeps its shape unless `shape_invariants` gives it a more general one.
    """
    if not (callable(cond) and callable(body)):
        raise TypeError("tf.while_loop needs a callable `cond` and a callable `body`.")
    if parallel_iterations < 1:
        raise TypeError("`parallel_iterations` must be a positive integer.")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"`loop_vars` must be a list or a tuple, not {loop_vars!r}.")
    limit = None if maximum_iterations is None else to_tensor(maximum_iterations)
    if limit is not None and limit._shape != ():
        raise ValueError(f"`maximum_iterations` must be a scalar, not of shape {limit.shape}.")

    def step(state: Any) -> Any:
        returned = body(*state)
        if len(state) == 1 and not isinstance(returned, list | tuple):
            returned = [returned]
        nest.assert_same_structure(list(state), list(returned), check_types=False)
        return returned

    if local.state.context is None:
        state, turns = loop_vars, 0
        while (limit is None or turns < int(limit)) and truth(cond(*state)):
            state, turns = step(state), turns + 1
        state = _map_leaves(creation.convert_to_tensor, nest.rebuild(loop_vars, list(state)))
    else:
        invariants = invariants_of(loop_vars, shape_invariants)
        state = limited_loop(lambda state: cond(*state), step, loop_vars, invariants, None, limit)
    return state if back_prop else without_gradient(state)


def without_gradient(results: Any) -> Any:
    return _map_leaves(movement.stop_gradient, results)


def _map_leaves(convert: Callable[[Any], Tensor], state: Any) -> Any:
    return nest.map_structure(
        lambda x: x if x is None else convert(x), state, expand_composites=True
    )


OWN_SHAPE: Any = object()


def invariants_of(loop_vars: Any, given: Any) -> list[Any]:
    """A shape, or `OWN_SHAPE`, for each tensor of the loop's state."""
    leaves = nest.flatten(loop_vars)
    wanted = [OWN_SHAPE] * len(leaves) if given is None else _up_to(loop_vars, given)
    found = []
    for leaf, shape in zip(leaves, wanted, strict=True):
        if isinstance(leaf, nest.Composite):
            found += _composite_invariants(leaf, shape)
        elif shape is OWN_SHAPE or shape is None:
            found.append(OWN_SHAPE)
        else:
            found.append(as_shape(shape.shape if isinstance(shape, TensorSpec) else shape))
    return found


def _composite_invariants(value: nest.Composite, spec: Any) -> list[Any]:
    """Only a spec can relax them: a bare shape does not say which component it is for."""
    if isinstance(spec, TypeSpec):
        return [x and as_shape(x.shape) for x in nest.flatten(spec, expand_composites=True)]
    found = []
    for part, shape in zip(value._components(), value._loop_shapes(), strict=True):
        found += _composite_invariants(part, None) if isinstance(part, nest.Composite) else [shape]
    return found


def _up_to(structure: Any, given: Any) -> list[Any]:
    if not nest.is_nested(structure):
        return [given]
    parts = list(nest.children(structure))
    if not nest.is_nested(given) or len(wanted := list(nest.children(given))) != len(parts):
        raise ValueError("`shape_invariants` must be nested as `loop_vars` is.")
    pairs = zip(parts, wanted, strict=True)
    return [leaf for pair in pairs for leaf in _up_to(*pair)]


def limited_loop(
    test: Callable[[Any], Any],
    step: Callable[[Any], Any],
    state: Any,
    invariants: Sequence[Any],
    names: Sequence[str] | None,
    maximum_iterations: Any,
) -> Any:
    """`loop`, of at most `maximum_iterations` turns unless that is None."""
    if maximum_iterations is None:
        return loop(test, step, state, invariants, names)
    limit = to_tensor(maximum_iterations)
    return loop(
        lambda pair: logical.logical_and(pair[1] < limit, as_predicate(test(pair[0]))),
        lambda pair: (step(pair[0]), pair[1] + 1),
        (state, creation.scalar(0, limit._dtype)),
        [*invariants, ()],
        names and [*names, "that counts the turns"],
    )[0]


def loop(
    test: Callable[[Any], Any],
    step: Callable[[Any], Any],
    state: Any,
    invariants: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
) -> Any:
    """Traces a loop over a nested `state`, in which None stays None.

    `invariants` and `names`, for messages, have an entry for each leaf, with composites expanded.
    """
    leaves = nest.flatten(state, expand_composites=True)
    places = [place for place, leaf in enumerate(leaves) if leaf is not None]
    names = names or [f"#{place}" for place in range(len(leaves))]
    initial = [to_tensor(leaves[place]) for place in places]
    likes = [
        Value(
            x._dtype, _entry_shape(x, invariants[place] if invariants else OWN_SHAPE, names[place])
        )
        for place, x in zip(places, initial, strict=True)
    ]

    def filled(tensors: Sequence[Tensor]) -> list[Any]:
        return list(map(dict(zip(places, tensors, strict=True)).get, range(len(leaves))))

    def enter(region: Region) -> Any:
        return nest.pack_sequence_as(state, filled([*map(region.add, likes)]), True)

    while True:
        cond, body = Region("while_cond"), Region("while_body")
        with cond.entered():
            cond.returns([as_predicate(test(enter(cond)))])
        with body.entered():
            returned = step(enter(body))
            nest.assert_same_structure(state, returned, check_types=False, expand_composites=True)
            flat = nest.flatten(returned, expand_composites=True)
            for before, after, name in zip(leaves, flat, names, strict=True):
                if (before is None) != (after is None):
                    raise ValueError(
                        f"The loop variable {name} is None only before or after a turn."
                    )
            body.returns(
                [_carried(flat[p], like, names[p]) for p, like in zip(places, likes, strict=True)]
            )
        if (looser := _loosened(state, returned)) is state:
            break
        state = looser
    subgraphs, captures = close(cond, body)
    results = record_while([*initial, *captures], *subgraphs)
    return nest.pack_like_all([state, returned], filled(results))


def _loosened(state: Any, returned: Any) -> Any:
    """`state`, or a copy whose sparse and ragged tensors claim no size that a turn changes."""
    leaves = nest.flatten(state)
    looser = [
        x._covering(y) if isinstance(x, CompositeTensor) and not y._fits(x._static()) else x
        for x, y in zip(leaves, nest.flatten(returned), strict=True)
    ]
    return state if all(map(operator.is_, leaves, looser)) else nest.pack_sequence_as(state, looser)


def _entry_shape(x: Tensor, invariant: Any, name: str) -> Shape:
    if invariant is OWN_SHAPE:
        return x._shape
    if not shapes.covers(invariant, x._shape):
        raise ValueError(
            f"The loop variable {name} enters the loop with the shape {x.shape}, which its shape "
            f"invariant {shapes.show(invariant)} does not cover."
        )
    shape: Shape = invariant
    return shape


def _carried(value: Any, like: Value, name: str) -> Tensor:
    tensor = to_tensor(value, hint=None if isinstance(value, TensorLike) else like.dtype)
    if tensor._dtype is not like.dtype:
        raise TypeError(
            f"The loop variable {name} enters the loop as {like.dtype.name}, but is "
            f"{tensor._dtype.name} after one turn."
        )
    if not shapes.covers(like.shape, tensor._shape):
        raise ValueError(
            f"The loop variable {name} enters the loop with the shape {shapes.show(like.shape)}, "
            f"but has the shape {tensor.shape} after one turn. To let it vary, give "
            "`shape_invariants` to tf.while_loop or tf.autograph.experimental.set_loop_options."
        )
    return tensor
