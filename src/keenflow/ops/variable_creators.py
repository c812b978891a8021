"""`tf.variable_creator_scope`: functions that stand between `tf.Variable(...)` and its result."""

import abc
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Creator = Callable[..., Any]


class _Stack(threading.local):
    creators: tuple[Creator, ...] = ()


_stack = _Stack()


def creators_in_force() -> tuple[Creator, ...]:
    """This thread's creators, outermost first."""
    return _stack.creators


@contextmanager
def using_creators(creators: tuple[Creator, ...]) -> Iterator[None]:
    previous = _stack.creators
    try:
        _stack.creators = creators
        yield
    finally:
        _stack.creators = previous


def variable_creator_scope(variable_creator: Creator) -> AbstractContextManager[None]:
    """Inside, `tf.Variable(...)` returns `variable_creator(next_creator, **its_arguments)`.

    `next_creator` takes keywords, and is the creator of the enclosing scope or the constructor.
    """
    if not callable(variable_creator):
        raise TypeError(f"A variable creator must be callable, not {variable_creator!r}.")
    return _adding(variable_creator)


@contextmanager
def _adding(creator: Creator) -> Iterator[None]:
    with using_creators((*_stack.creators, creator)):
        yield


class Creatable(abc.ABCMeta):
    """Calling the first class of this metaclass asks the creators. Its subclasses do not."""

    # A variable's subclass may have abstract bases too, and `isinstance` need not pay for that.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if not _stack.creators or any(isinstance(base, Creatable) for base in cls.__bases__):
            return super().__call__(*args, **kwargs)
        signature = _constructor(cls)
        given = signature.bind(*args, **kwargs)
        given.arguments.setdefault("experimental_enable_variable_lifting", None)
        given.apply_defaults()
        settings = given.arguments
        for name in ("synchronization", "aggregation"):
            settings[name] = settings[name] or signature.parameters[name].default

        def construct(**settings: Any) -> Any:
            # Other keywords are messages from one creator to another.
            own = settings.keys() & signature.parameters.keys()
            return type.__call__(cls, **{name: settings[name] for name in own})

        create: Creator = construct
        for creator in _stack.creators:
            create = functools.partial(creator, create)
        return create(**settings)

    @property
    def __signature__(cls) -> inspect.Signature:
        """Else `inspect` would show that of `__call__` above."""
        return _constructor(cls)


def _constructor(cls: Any) -> inspect.Signature:
    return inspect.signature(functools.partial(cls.__init__, None))
