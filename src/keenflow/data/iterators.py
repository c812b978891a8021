"""Iterators over datasets, eager and traced."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from keenflow.core import dtypes, errors
from keenflow.core.attributes import REQUIRED
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Array
from keenflow.core.trackable import Trackable
from keenflow.data import elements
from keenflow.data.elements import Row
from keenflow.data.handles import Handle, HandleSpec, declare, staged
from keenflow.data.pipeline import Pipeline
from keenflow.function.autograph.iteration import Turns
from keenflow.function.calls import arrays_of
from keenflow.function.control.conditionals import cond
from keenflow.ops import optionals

_END = "End of sequence"
# A trace cannot see a dataset's end, so a Python loop over one would go on until memory ran out.
_MOST_TRACED_STEPS = 1000


class _Cursor:
    """What an iterator's variant holds. Several threads may take rows from it."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._rows = pipeline.start({})
        self._lock = threading.RLock()

    def advance(self) -> Row | None:
        state = local.state
        with self._lock:
            if state.context is None and state.watcher is None:
                return next(self._rows, None)
            # The ops of a user's generator are not for the caller's tape.
            with switch_context(None):
                return next(self._rows, None)

    def __repr__(self) -> str:
        return "<iterator>"


def _next_row(iterator: Array, **attrs: Any) -> Row:
    row: Row | None = iterator.item().advance()
    if row is None:
        raise errors.OutOfRangeError(None, None, _END)
    return row


def _next_optional(iterator: Array) -> Any:
    row = iterator.item().advance()
    return (
        optionals.OptionalNone.kernel() if row is None else optionals.OptionalFromValue.kernel(*row)
    )


_get_next = declare(
    "IteratorGetNext",
    "iterator: variant",
    "components: output_types*output_types",
    types={"output_types": dtypes.ANY},
    attrs={"output_types": REQUIRED, "output_shapes": REQUIRED},
    kernel=_next_row,
    shape=lambda iterator, output_types, output_shapes: output_shapes,
)
_get_next_as_optional = declare(
    "IteratorGetNextAsOptional",
    "iterator: variant",
    "optional: variant",
    kernel=_next_optional,
    shape=lambda iterator: (),
)


class Stepper(Handle):
    """An iterator, over a plain dataset or a distributed one."""

    @classmethod
    def _over(cls, dataset: Handle) -> Any:
        return cls._of(staged(_Cursor, dataset), dataset._element_spec)

    @functools.cached_property
    def _advance(self) -> Callable[[], Row | None]:
        cursor: _Cursor = arrays_of([self._variant])[0].item()
        return cursor.advance

    @functools.cached_property
    def _pack(self) -> Callable[[Row], Any]:
        return elements.packer(self._element_spec)

    @functools.cached_property
    def _traced_steps(self) -> WeakKeyDictionary[Any, int]:
        return WeakKeyDictionary()

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if (trace := local.state.context) is not None:
            steps = self._traced_steps[trace] = self._traced_steps.get(trace, 0) + 1
            if steps > _MOST_TRACED_STEPS:
                raise ValueError(
                    f"A trace has taken {_MOST_TRACED_STEPS} elements from one iterator. In a "
                    "tf.function, `for x in dataset` needs autograph, which is off, lacks the "
                    "source, or does not convert this form, such as a comprehension. To take more "
                    "elements on purpose, call the iterator's get_next()."
                )
            return self.get_next()
        row = self._advance()
        if row is None:
            raise StopIteration
        return self._pack(row)

    next = __next__

    def get_next(self) -> Any:
        """The next element. At the end, it raises OutOfRangeError."""
        if local.state.context is None:
            try:
                return self.__next__()
            except StopIteration:
                raise errors.OutOfRangeError(None, None, _END) from None
        parts = elements.parts(self._element_spec)
        tensors = _get_next(
            self._variant,
            output_types=tuple([part.dtype for part in parts]),
            output_shapes=tuple(map(elements.shape_of, parts)),
        )
        return elements.pack(self._element_spec, tensors)

    def get_next_as_optional(self) -> optionals.Optional:
        return optionals.Optional(_get_next_as_optional(self._variant), self._element_spec)

    def _staged_turns(self) -> Turns:
        def advance(more: Any) -> tuple[Any, Callable[[], Any], Any]:
            optional = self.get_next_as_optional()
            present = optional.has_value()
            return present, optional.get_value, present

        return Turns(True, lambda more: more, advance)

    def _staged_next(self, *default: Any) -> Any:
        if not default:
            return self.get_next()
        optional = self.get_next_as_optional()
        return cond(optional.has_value(), optional.get_value, lambda: default[0])

    def _staged_enumerate(self, start: Any = 0) -> "_Numbered":
        return _Numbered(self, start)


class _Numbered:
    """`enumerate` of an iterator, for a `for` in a trace."""

    def __init__(self, iterator: Stepper, start: Any) -> None:
        self._iterator, self._start = iterator, start

    def _staged_turns(self) -> Turns:
        turns = self._iterator._staged_turns()

        def advance(cursor: Any) -> tuple[Any, Callable[[], Any], Any]:
            present, take, more = turns.advance(cursor[0])
            return present, lambda: (cursor[1], take()), (more, cursor[1] + 1)

        first = turns.start, to_tensor(self._start, hint=dtypes.int64)
        return Turns(first, lambda cursor: cursor[0], advance)


class Iterator(Stepper, Trackable):
    """What `iter(dataset)` gives. Eagerly and in functions, it is at one and the same place."""

    @property
    def _type_spec(self) -> "IteratorSpec":
        return IteratorSpec(self._element_spec)

    def _serialize_to_tensors(self) -> NoReturn:
        """If it were left out in silence, a program that resumes would see its data again."""
        raise NotImplementedError(
            "keenflow cannot save or restore the place of a dataset's iterator. Keep it out of "
            "the saved object, and save a count of steps for `dataset.skip`."
        )


Iterator.value_type = Iterator


class IteratorSpec(HandleSpec):
    """Describes the iterators whose elements fit `element_spec`."""

    @property
    def value_type(self) -> type:
        return Iterator


def _as_numpy(array: Array, dtype: DType) -> Any:
    if not array.ndim:
        return array[()]
    view = array.view()
    view.flags.writeable = False
    return view


class NumpyIterator:
    """Yields read-only arrays and NumPy scalars in place of dense tensors."""

    def __init__(self, dataset: Any) -> None:
        if local.state.context is not None:
            raise RuntimeError("`as_numpy_iterator` cannot be used in a tf.function.")
        if any(part.dtype in dtypes.OPAQUE for part in elements.parts(dataset.element_spec)):
            raise TypeError(f"NumPy cannot hold the elements {dataset.element_spec!r}.")
        self._advance = Iterator._over(dataset)._advance
        self._pack = elements.packer(dataset.element_spec, _as_numpy)

    def __iter__(self) -> "NumpyIterator":
        return self

    def __next__(self) -> Any:
        row = self._advance()
        if row is None:
            raise StopIteration
        return self._pack(row)

    next = __next__
