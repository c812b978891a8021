"""Decides which eager ops run compiled, and compiles them.

An op is compiled once it has done about as much work on NumPy as compiling it costs. Work is
counted from sizes and from the op's lowering, never timed, so that a program's results repeat.
"""

import functools
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keenflow.core import debug, errors, offload
from keenflow.core.locks import new_lock
from keenflow.core.op import Op
from keenflow.core.shapes import is_index_list
from keenflow.core.tensor import Array
from keenflow.function import compiling

if TYPE_CHECKING:
    from keenflow.jit.single_op import Cost, SingleOp

Run = Callable[..., Sequence[Array] | None]

_LEAST_CALLS = 3
# Until an op has seen this many elements, it is not even worth looking at its lowering.
_WEIGHED_FROM = 1 << 20
# Scalar steps that take NumPy about as long as one compilation.
_WORK_TO_COMPILE = 1 << 27
# From this many steps for each element, it pays to copy an input that is not contiguous.
_STEPS_WORTH_A_COPY = 32
# A size up to here, such as that of a window or of a colour, gets code of its own.
_LONGEST_FIXED = 16
_MOST_VERSIONS = 8
_USES_KEPT = 4096


class _Use:
    """An op with its attributes, on inputs of given dtypes and ranks, whatever their long sizes."""

    def __init__(self) -> None:
        self.calls = self.elements = 0
        self.cost: Cost | None = None
        self.is_refused = False
        self.versions: list[SingleOp] = []


class _Route:
    """Counts the calls on one layout of arrays, until `run` can be replaced for good."""

    __slots__ = ("_attrs", "_is_dense", "_op", "_size", "_tried", "_use", "run")

    def __init__(self, op: Op, attrs: Mapping[str, Any], arrays: Sequence[Array]) -> None:
        self._op, self._attrs = op, attrs
        self._size = max(x.size for x in arrays)
        self._is_dense = all(x.flags.c_contiguous for x in arrays)
        self._use = _use_of(op, attrs, arrays)
        self._tried = 0
        self.run: Run | None = self._count if compiling.enabled() else None

    def _count(self, *arrays: Array) -> Sequence[Array] | None:
        use = self._use
        use.calls += 1
        use.elements += self._size
        if len(use.versions) == self._tried and not self._is_due():
            return None
        with _lock:
            try:
                run = self._advance(arrays)
            except errors.OpError:
                # The kernel raises this in its own words. Other shapes may be fine.
                run = self.run = None
            except Exception as error:
                message = f"keenflow runs {self._op.name} on NumPy, as it failed to compile: "
                use.is_refused, run, self.run = True, None, None
                warnings.warn(message + repr(error), RuntimeWarning, stacklevel=1)
        return run and run(*arrays)

    def _is_due(self) -> bool:
        use = self._use
        if use.is_refused:
            return True
        if use.calls < _LEAST_CALLS:
            return False
        if use.cost is None:
            return use.elements >= _WEIGHED_FROM
        return use.elements * use.cost.steps >= _WORK_TO_COMPILE

    def _advance(self, arrays: Sequence[Array]) -> Run | None:
        """Weighs, compiles and binds, as far as is due. The result serves this call."""
        # Imported here, since most programs never get this far.
        from keenflow.jit.single_op import SingleOp, weigh

        use = self._use
        if use.cost is None and not use.is_refused:
            use.cost = weigh(self._op, self._attrs, arrays)
            use.is_refused = use.cost is None
        if use.is_refused or use.cost is None:
            self.run = None
            return None
        if not self._is_dense and use.cost.own_steps < _STEPS_WORTH_A_COPY:
            self.run = None
            return None
        self._tried = len(use.versions)
        found = next(filter(None, (version.bind(arrays) for version in use.versions)), None)
        if found is None and self._is_due():
            if len(use.versions) >= _MOST_VERSIONS:
                self.run = None
                return None
            debug.log(1, f"{self._op.name} is often called on large tensors")
            version = SingleOp(self._op, self._attrs, arrays, use.cost.known, _LONGEST_FIXED)
            use.versions.append(version)
            use.calls = use.elements = 0
            found = version.bind(arrays)
        if found is not None:
            self.run = found = found if self._is_dense else functools.partial(_on_copies, found)
        return found


def _on_copies(run: Run, *arrays: Array) -> Sequence[Array] | None:
    return run(*[np.asarray(x, order="C") for x in arrays])


_lock = new_lock()
_uses: dict[Hashable, _Use] = {}


def _use_of(op: Op, attrs: Mapping[str, Any], arrays: Sequence[Array]) -> _Use:
    largest = max(arrays, key=np.size)
    inputs = [
        (x.dtype, *(min(size, _LONGEST_FIXED + 1) for size in x.shape))
        # Axes make another computation; a number that is added to integers does not.
        + ((x.tobytes(),) if is_index_list(x) and x.dtype != largest.dtype else ())
        for x in arrays
    ]
    if len(_uses) >= _USES_KEPT:
        _uses.clear()
    return _uses.setdefault((op, repr(attrs), *attrs.values(), *inputs), _Use())


offload.finders.append(_Route)
