"""What rewritten code calls. It does as Python does, until a condition is a tensor in a trace."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from keenflow.core.state import local
from keenflow.core.tensor import TensorLike
from keenflow.function.autograph import built_ins, jumps
from keenflow.function.autograph.options import LoopOptions, Options
from keenflow.function.autograph.source import Source
from keenflow.ops import logical

Block = Callable[[], Any]

# The result of a function that has not come to a `return` yet.
NO_RESULT: Any = object()


def _is_staged(value: Any) -> bool:
    return isinstance(value, TensorLike) and local.state.context is not None


def _late(name: str) -> Any:
    """A module that only control flow on tensors needs. Some of them import malt."""
    return importlib.import_module(f"{__package__}.{name}")


def _loop_options(given: Block | None) -> Any:
    return LoopOptions() if given is None else given()


class Runtime:
    """The `ag__` of one converted function. A `site` is the number of a statement in it."""

    NO_RESULT = NO_RESULT

    def __init__(self, source: Source, options: Options, convert: Callable[..., Any]) -> None:
        self._source = source
        self._options = options
        self._convert = convert

    @functools.cached_property
    def _flows(self) -> Any:
        function: Any = self._source.parse()
        jumps.remove_jumps(function)
        return _late("liveness").analyse(function)

    def _variables(self, site: int, *blocks: Any) -> Any:
        return _late("variables").Variables(self._flows[site], blocks, self._source.mangled)

    def callee(self, function: Any) -> Any:
        if id(function) in built_ins.EXTENDED:
            return built_ins.EXTENDED[id(function)]
        if function is print and self._options.prints:
            return built_ins.staged_print
        return self._convert(function, self._options) if self._options.recursive else function

    def if_(self, site: int, test: Any, then: Block, orelse: Block | None) -> None:
        if _is_staged(test):
            _late("staging").stage_if(test, then, orelse, self._variables(site, then, orelse))
        elif test:
            then()
        elif orelse is not None:
            orelse()

    def while_(self, site: int, test: Block, body: Block, options: Block | None) -> None:
        while not _is_staged(holds := test()):
            if not holds:
                return
            body()
        variables = self._variables(site, test, body)
        _late("staging").stage_while(holds, test, body, variables, _loop_options(options))

    def for_(
        self, site: int, items: Any, goes_on: Block | None, body: Any, options: Block | None
    ) -> None:
        supplies_turns = hasattr(type(items), "_staged_turns") and local.state.context is not None
        if supplies_turns or _is_staged(items):
            turns, variables = _late("iteration").turns_of(items), self._variables(site, body)
            _late("staging").stage_for(turns, goes_on, body, variables, _loop_options(options))
            return
        for item in items:
            body(item)
            if goes_on is None:
                continue
            if _is_staged(more := goes_on()):
                raise NotImplementedError(
                    "A `break` or a `return` that depends on a tensor cannot end a loop over a "
                    f"Python {type(items).__name__}. Loop over a tensor, such as tf.range(n)."
                )
            if not more:
                return

    def pick(self, test: Any, then: Block, orelse: Block) -> Any:
        if _is_staged(test):
            return _late("staging").pick(test, then, orelse, "a conditional expression")
        return then() if test else orelse()

    def and_(self, first: Any, second: Block) -> Any:
        if _is_staged(first):
            return _late("staging").pick(first, second, lambda: first, "an `and`")
        return first and second()

    def or_(self, first: Any, second: Block) -> Any:
        if _is_staged(first):
            return _late("staging").pick(first, lambda: first, second, "an `or`")
        return first or second()

    def not_(self, value: Any) -> Any:
        return logical.logical_not(value) if _is_staged(value) else not value

    def none_of(self, *flags: Any) -> Any:
        if any(flag is True for flag in flags):
            return False
        tensors = [flag for flag in flags if flag is not False]
        return not tensors or self.not_(functools.reduce(logical.logical_or, tensors))

    def holds(self, test: Any, message: Block) -> Any:
        if not _is_staged(test):
            return test
        _late("staging").stage_assert(test, message())
        return True

    def result(self, value: Any) -> Any:
        return None if value is NO_RESULT else value
