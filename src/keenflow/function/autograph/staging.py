"""An `if`, a `while` or a `for` on tensors, as a control-flow op over Python variables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.tensor_shape import as_shape
from keenflow.function.autograph.iteration import Turns
from keenflow.function.autograph.options import LoopOptions
from keenflow.function.autograph.runtime import NO_RESULT
from keenflow.function.autograph.variables import UNDEFINED, Variables
from keenflow.function.control import loops
from keenflow.function.control.conditionals import as_predicate, branch, join_branches
from keenflow.function.control.regions import Region
from keenflow.graph.ir import Value
from keenflow.ops import checks, creation, lists, logical, movement

Block = Callable[[], Any]
_CONVERTIBLE = (TensorLike, nest.Composite, int, float, complex, str, bytes, np.ndarray, np.generic)


def condition(test: Any, statement: str) -> Tensor:
    tensor = to_tensor(test)
    if tensor._dtype is not dtypes.bool:
        raise ValueError(
            f"The condition of {statement} must be a tf.bool scalar, not {tensor!r}. To test for "
            "None, write `is not None`."
        )
    return as_predicate(tensor)


def stage_if(test: Any, then: Block, orelse: Block | None, variables: Variables) -> None:
    predicate, before = condition(test, "an `if`"), variables.get()
    regions, states = [], []
    for block, name in ((then, "if_true"), (orelse, "if_false")):
        variables.set(before)
        regions.append(Region(name))
        with regions[-1].entered():
            if block is not None:
                block()
        states.append(variables.get())
    staged = [
        place
        for place, pair in enumerate(zip(*states, strict=True))
        if not _is_settled(variables.names[place], *pair)
    ]
    for place in staged:
        for region, own, other in zip(regions, states, reversed(states), strict=True):
            if own[place] is UNDEFINED:
                side = "main" if own is states[0] else "else"
                raise ValueError(
                    f"{variables.titles[place]} must also be given a value in the {side} branch "
                    "of an `if` on a tensor, or before it."
                )
            if own[place] is NO_RESULT:
                with region.entered():
                    own[place] = _placeholder(other[place])
    returned = [[state[place] for place in staged] for state in states]
    titles = [variables.titles[place] for place in staged]
    results = join_branches(predicate, regions[::-1], returned[::-1], "an `if`", titles)
    merged = dict(zip(staged, results, strict=True))
    variables.set_only([merged.get(place, value) for place, value in enumerate(states[0])])


def _is_settled(name: str, first: Any, second: Any) -> bool:
    """Whether a variable is the same after either branch, and need not become a tensor."""
    return first is second and (name.endswith("__") or not _holds_tensors(first))


def _holds_tensors(value: Any) -> bool:
    leaves = [leaf for leaf in nest.flatten(value) if leaf is not None]
    return bool(leaves) and all(isinstance(leaf, _CONVERTIBLE) for leaf in leaves)


def _placeholder(like: Any) -> Any:
    """A value that is never used, for a path on which a variable has none."""

    def zeros(leaf: Any) -> Any:
        if not isinstance(leaf, TensorLike):
            return leaf
        if leaf._dtype is dtypes.variant:
            return lists.EmptyTensorList(-1, -1, element_dtype=dtypes.float32)
        shape = as_shape(leaf.shape)  # type: ignore[attr-defined]
        sizes = [size or 0 for size in shape or ()]
        stand_in: Any = movement.identity(creation.zeros(sizes, leaf._dtype))
        # It must claim no more than the real value does.
        stand_in._ir.shape, stand_in._ir.value = shape, None
        return stand_in

    return nest.map_structure(zeros, like, expand_composites=True)


def pick(test: Any, then: Block, orelse: Block, title: str) -> Any:
    return branch(condition(test, title), [orelse, then], title)


def stage_assert(test: Any, message: Any) -> None:
    checks.Assert(test, "Assertion error" if message is None else message)


def stage_while(
    first_test: Any, test: Block, body: Block, variables: Variables, options: LoopOptions
) -> None:
    """The test's value is carried, since the first test has been run already."""

    def turn(holds: Tensor) -> Tensor:
        body()
        return condition(test(), "a `while`")

    first = condition(first_test, "a `while`")
    _stage_loop(first, lambda holds: holds, turn, turn, variables, options)


def stage_for(
    turns: Turns,
    goes_on: Block | None,
    body: Callable[[Any], None],
    variables: Variables,
    options: LoopOptions,
) -> None:
    def test(cursor: Any) -> Any:
        more = turns.test(cursor)
        return more if goes_on is None else logical.logical_and(more, goes_on())

    def turn(cursor: Any) -> Any:
        present, take, cursor = turns.advance(cursor)
        if present is True:
            body(take())
        else:
            stage_if(present, lambda: body(take()), None, variables)
        return cursor

    def sure_turn(cursor: Any) -> None:
        body(turns.advance(cursor)[1]())

    _stage_loop(turns.start, test, turn, sure_turn, variables, options)


def _is_missing(value: Any) -> bool:
    return value is None or value is UNDEFINED or value is NO_RESULT


def _stage_loop(
    start: Any,
    test: Callable[[Any], Any],
    turn: Callable[[Any], Any],
    sure_turn: Callable[[Any], Any],
    variables: Variables,
    options: LoopOptions,
) -> None:
    """`sure_turn` is a `turn` that runs the body whatever happens."""
    before = variables.get()
    given = {id(value): shape for value, shape in options.shape_invariants}
    shapes = [given.get(id(value)) for value in before]
    if any(map(_is_missing, before)):
        _fill_missing(before, start, test, sure_turn, variables)
    staged = [place for place, value in enumerate(before) if _holds_tensors(value)]

    def filled(values: Sequence[Any]) -> list[Any]:
        merged = dict(zip(staged, values, strict=True))
        return [merged.get(place, value) for place, value in enumerate(before)]

    def staged_test(state: Any) -> Any:
        variables.set_only(filled(state[1]))
        return test(state[0])

    def staged_turn(state: Any) -> Any:
        variables.set_only(filled(state[1]))
        cursor, after = turn(state[0]), variables.get()
        for place, title in enumerate(variables.titles):
            _check_carried(title, before[place], after[place], place in staged)
        return cursor, [after[place] for place in staged]

    initial = [before[place] for place in staged]
    invariants = loops.invariants_of(start, None)
    names = ["of the iteration"] * len(invariants)
    for place in staged:
        invariants += loops.invariants_of(before[place], shapes[place])
        names += [variables.titles[place]] * (len(invariants) - len(names))
    _, final = loops.limited_loop(
        staged_test, staged_turn, (start, initial), invariants, names, options.maximum_iterations
    )
    variables.set_only(filled(final))


def _fill_missing(
    values: list[Any],
    start: Any,
    test: Callable[[Any], Any],
    turn: Callable[[Any], Any],
    variables: Variables,
) -> None:
    """Traces a turn aside, as TensorFlow does, to learn the types of what has no value yet."""

    def unknown(leaf: Any) -> Any:
        if leaf is None:
            return None
        tensor = to_tensor(leaf)
        return region.add(Value(tensor._dtype, tensor._shape))

    region = Region("first_turn")
    with region.entered():
        cursor, *entered = [
            nest.map_structure(unknown, x, expand_composites=True) if _holds_tensors(x) else x
            for x in (start, *values)
        ]
        variables.set(entered)
        turn(cursor)
    needed = []
    for place, after in enumerate(variables.get()):
        if _is_missing(values[place]) and after is None:
            values[place] = None
        elif _is_missing(values[place]) and _holds_tensors(after):
            if values[place] is not NO_RESULT:
                needed.append(variables.titles[place])
            values[place] = _placeholder(after)
    if needed:
        variables.set(values)
        message = f"The loop must turn at least once, to give a value to {', '.join(needed)}"
        checks.Assert(to_tensor(test(start)), message)


def _check_carried(title: str, before: Any, after: Any, is_staged: bool) -> None:
    if not is_staged:
        if after is not before and not (nest.is_nested(before) and before == after):
            raise TypeError(
                f"{title} is changed in a loop on tensors, so it must be a tensor or a nest of "
                f"them, but it is {before!r} before a turn and {after!r} after it."
            )
    elif _is_missing(after):
        raise ValueError(f"{title} has no value at the end of a turn of a loop on tensors.")
    else:
        try:
            nest.assert_same_structure(before, after, check_types=False, expand_composites=True)
        except ValueError as error:
            raise TypeError(f"{title} changes its structure in a turn of a loop. {error}") from None
