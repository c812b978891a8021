"""Runs a function once for each replica. The replicas take turns, and meet at each `merge_call`.

The first runs on the caller's thread. The others need threads only to be paused in a `merge_call`,
so without one they follow it on the same thread.
"""

import contextvars
import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from keenflow.core.contexts import current_context, device_scope
from keenflow.core.naming import name_scope, scoped
from keenflow.core.state import changed, local
from keenflow.distribute import roles
from keenflow.distribute.values import regroup, select
from keenflow.ops.variable_creators import creators_in_force, using_creators

if TYPE_CHECKING:
    from keenflow.distribute.extended import StrategyExtended

_MODES = (
    "context",
    "watcher",
    "eager",
    "device",
    "inner_device",
    "on_host",
    "cancellation",
    "is_async",
)


class _Thread(threading.local):
    run: "Run | None" = None


_thread = _Thread()


def current_run() -> "Run | None":
    return _thread.run


class _Abandoned(BaseException):
    """Unwinds a replica after another has failed. User code that catches `Exception` lets it by."""


class _Surroundings:
    """The scopes and tapes around a call of `run`, which each replica and each merge starts in."""

    def __init__(self) -> None:
        self.modes = {name: getattr(local.state, name) for name in _MODES}
        self.creators = creators_in_force()
        self._names = scoped("")
        self._context = current_context()
        self._policy = self._context.policy
        self._executor = self._context.executor

    def enter(self, new_thread: bool) -> ExitStack:
        stack = ExitStack()
        if new_thread:
            stack.enter_context(self._context.policy_scope(self._policy))
            stack.enter_context(self._context.executor_scope(self._executor))
        stack.enter_context(changed(**self.modes))
        stack.enter_context(name_scope(self._names))
        return stack


class _Paused:
    """A replica on a thread of its own, which runs only while the first replica waits for it."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.request: Any = None
        self.result: Any = None
        self.error: BaseException | None = None
        self.is_done = self.is_abandoned = False
        self._reply: Any = None
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        # With the caller's context variables, by which autograph knows to convert what is called.
        run = contextvars.copy_context().run
        self._thread = threading.Thread(target=run, args=(self._main, work), daemon=True)
        self._thread.start()

    def _main(self, work: Callable[[], Any]) -> None:
        try:
            self._wait()
            self.result = work()
        except BaseException as error:
            self.error = error
        self.is_done = True
        self._back.release()

    def _wait(self) -> None:
        if not self.is_abandoned:
            self._go.acquire()
        if self.is_abandoned:
            raise _Abandoned

    def advance(self) -> None:
        """Lets it run to its next `merge_call` or its end, and raises its error."""
        self._go.release()
        self._back.acquire()
        if self.error is not None:
            raise self.error

    def ask(self, request: Any) -> Any:
        """On its own thread: pauses until `answer` has been called, and its turn has come."""
        self.request = request
        self._back.release()
        self._wait()
        return self._reply

    def answer(self, reply: Any) -> None:
        self._reply = reply

    def abandon(self, wait: bool) -> None:
        self.is_abandoned = True
        self._go.release()
        if wait:
            self._thread.join()


class Run:
    """One call of `strategy.run`."""

    def __init__(
        self,
        extended: "StrategyExtended",
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        self._extended = extended
        self._call = fn, args, kwargs
        self._count = len(extended.worker_devices)
        self._around = _Surroundings()
        self._paused: list[_Paused] = []
        self._failure: BaseException | None = None
        self._variables: defaultdict[Any, list[Any]] = defaultdict(list)

    @property
    def outer_tapes(self) -> tuple[Any, ...]:
        return getattr(self._around.modes["watcher"], "tapes", ())

    def results(self) -> list[Any]:
        """Each replica's result; or the error that came first."""
        interrupted = False
        try:
            results = [self._replica(0)]
            if self._failure is None and not self._paused:
                results += map(self._replica, range(1, self._count))
            if self._failure is not None:
                raise self._failure
            for other in self._paused:
                other.advance()
                if not other.is_done:
                    raise _uneven()
                results.append(other.result)
            return results
        except BaseException as error:
            failure = self._failure or error
            # After Ctrl-C a replica may still be running, and stops at its next `merge_call`.
            interrupted = isinstance(failure, KeyboardInterrupt)
        finally:
            for other in self._paused:
                other.abandon(wait=not interrupted)
        raise failure

    def _replica(self, place: int, new_thread: bool = False) -> Any:
        fn, args, kwargs = self._call
        args, kwargs = select((args, kwargs), place, self._count)
        creators = self._around.creators
        if self._count > 1:
            creators += (functools.partial(self._share_variable, place, defaultdict(int)),)
        with (
            self._around.enter(new_thread),
            self._as(self._extended._replica_roles[place]),
            using_creators(creators),
            device_scope(self._extended.worker_devices[place]),
        ):
            return fn(*args, **kwargs)

    @contextmanager
    def _as(self, role: roles.Role) -> Iterator[None]:
        previous, _thread.run = _thread.run, self
        try:
            with roles.playing(role):
                yield
        finally:
            _thread.run = previous

    def _share_variable(
        self, place: int, counts: dict[Any, int], next_creator: Callable[..., Any], **settings: Any
    ) -> Any:
        """The n-th variable of a name that each replica makes is one and the same."""
        name = scoped(settings.get("name") or "Variable")
        made = self._variables[name]
        if place == 0:
            made.append(next_creator(**settings))
        elif counts[name] == len(made):
            raise RuntimeError(f"Replica {place} made a variable {name!r} that replica 0 did not.")
        counts[name] += 1
        return made[counts[name] - 1]

    def merge(
        self, place: int, merge_fn: Callable[[list[Any]], Sequence[Any]], request: Any
    ) -> Any:
        """The first replica's `merge_fn` takes every replica's request, and gives each a reply."""
        if self._count > 1 and local.state.context is not self._around.modes["context"]:
            raise RuntimeError(
                "The replicas cannot meet in a tf.function, a conditional or a loop that each "
                "traces by itself, as `merge_call`, `all_reduce`, `all_gather` and aggregated "
                "assignments need them to. Put `strategy.run` inside it, or pass the tf.function "
                "straight to `strategy.run`."
            )
        if self._failure is not None:
            raise _Abandoned
        if place and self._paused:
            return self._paused[place - 1].ask(request)
        if self._count == 1:
            return self._across(merge_fn, [request])[0]
        try:
            if place:
                raise _uneven()
            replies = self._across(merge_fn, [request, *self._other_requests()])
        except BaseException as error:
            self._failure = error
            raise _Abandoned from None
        for other, reply in zip(self._paused, replies[1:], strict=True):
            other.answer(reply)
        return replies[0]

    def _other_requests(self) -> Iterator[Any]:
        for place in range(1, self._count):
            if len(self._paused) < place:
                self._paused.append(_Paused(functools.partial(self._replica, place, True)))
            other = self._paused[place - 1]
            other.advance()
            if other.is_done:
                raise _uneven()
            yield other.request

    def _across(
        self, merge_fn: Callable[[list[Any]], Sequence[Any]], requests: list[Any]
    ) -> Sequence[Any]:
        trace = local.state.context
        with ExitStack() as stack:
            stack.enter_context(self._around.enter(new_thread=False))
            if trace is not local.state.context:
                stack.enter_context(changed(context=trace, watcher=None))
            stack.enter_context(self._as(self._extended._cross_role))
            stack.enter_context(using_creators(self._around.creators))
            return merge_fn(requests)

    def merge_call(
        self, place: int, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        def merge_fn(requests: list[Any]) -> list[Any]:
            args, kwargs = regroup(requests)
            result = fn(self._extended._strategy, *args, **kwargs)
            return [select(result, each, self._count) for each in range(self._count)]

        return self.merge(place, merge_fn, (tuple(args), dict(kwargs)))


def _uneven() -> RuntimeError:
    return RuntimeError(
        "The replicas made different numbers of calls to `merge_call`, `all_reduce`, `all_gather` "
        "or aggregated assignments. All must make the same ones, in the same order."
    )
