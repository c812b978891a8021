"""Makes of each node a closure that runs its kernel on the list of a run's arrays.

All that depends only on the node is settled here, since most kernels between native calls work on
small arrays and take about a microsecond.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from numpy import asarray

from keenflow.core.kernels import QUIET, diagnose, run_kernel
from keenflow.core.op import Effect, Op
from keenflow.core.tensor import Array
from keenflow.graph.ir import Node, Value

# It is to be called with NumPy's warnings off.
Step: TypeAlias = Callable[[list[Any]], None]


def step_of(node: Node, slots: Mapping[Value, int], constants: Mapping[Value, Array]) -> Step:
    op, attrs = node.op, node.attrs
    reads, writes = [slots[x] for x in node.inputs], [slots[x] for x in node.outputs]
    given, made = [x.dtype for x in node.inputs], [x.dtype for x in node.outputs]

    def general(arrays: list[Any], failure: Exception | None = None) -> None:
        results = run_kernel(op, [arrays[slot] for slot in reads], attrs, given, made)
        for slot, result in zip(writes, results, strict=True):
            arrays[slot] = result

    def report(arrays: list[Any], failure: Exception) -> None:
        raise diagnose(op, [arrays[slot] for slot in reads], attrs, given, failure) from None

    if Effect.IO in op.effects or not (reads and writes):
        # A user's code may change NumPy's settings, so it gets a context of its own.
        return general
    types = [dtype._numpy for dtype in made]
    if op.single_output and (special := _specialized(node, constants)):
        # It may refuse what the op's own kernel accepts.
        kernel, count = special
        return _with_one_output(kernel, reads[:count], writes[0], types[0], general)
    kernel = functools.partial(op.kernel, **attrs) if attrs else op.kernel
    if op.single_output:
        return _with_one_output(kernel, reads, writes[0], types[0], report)

    def several(arrays: list[Any]) -> None:
        try:
            results = kernel(*[arrays[slot] for slot in reads])
        except Exception as failure:
            return report(arrays, failure)
        for slot, result, dtype in zip(writes, results, types, strict=True):
            arrays[slot] = asarray(result, dtype)

    return several


def _specialized(
    node: Node, constants: Mapping[Value, Array]
) -> tuple[Callable[..., Any], int] | None:
    """The op's kernel for this node's last inputs, if they are constants, and how many are left."""
    if node.op.specialize is None:
        return None
    taken = _inputs_taken(node.op)
    count = 1 if taken is None else len(node.inputs) - taken
    if not all(value in constants for value in node.inputs[count:]):
        return None
    fixed = [constants[value] for value in node.inputs[count:]]
    try:
        return QUIET.copy().run(node.op.specialize, *fixed, **node.attrs), count
    except Exception:
        return None


@functools.cache
def _inputs_taken(op: Op) -> int | None:
    """How many inputs `specialize` takes. None stands for all but the first."""
    assert op.specialize is not None
    parameters = inspect.signature(op.specialize).parameters.values()
    kinds = [each.kind for each in parameters if each.name not in op.attrs]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _with_one_output(
    kernel: Callable[..., Any],
    reads: Sequence[int],
    target: int,
    dtype: Any,
    on_failure: Callable[[list[Any], Exception], None],
) -> Step:
    first, pick = reads[0], itemgetter(*reads)

    def unary(arrays: list[Any]) -> None:
        try:
            arrays[target] = asarray(kernel(arrays[first]), dtype)
        except Exception as failure:
            on_failure(arrays, failure)

    def variadic(arrays: list[Any]) -> None:
        try:
            arrays[target] = asarray(kernel(*pick(arrays)), dtype)
        except Exception as failure:
            on_failure(arrays, failure)

    return unary if len(reads) == 1 else variadic
