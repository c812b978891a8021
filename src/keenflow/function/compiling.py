"""When to compile, and which machine code the traces of one function share."""

import os
import warnings
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import debug, errors
from keenflow.core.locks import new_lock
from keenflow.core.tensor import Array
from keenflow.function import collector, payoff
from keenflow.graph.ir import Graph
from keenflow.jit.patterns import Pattern, Signature, foreseen

if TYPE_CHECKING:
    from keenflow.jit.executable import Executable

# Compile a signature on this call. Once this many have been seen, the version is a general one.
_HOT = 3
_SIGNATURES_REMEMBERED = 256
# General versions whose guards keep failing would otherwise mean a compilation for each call.
_MOST_GENERAL_VERSIONS = 8
_MOST_VERSIONS = 64
_PATIENCE = 4


def enabled() -> bool:
    setting = os.environ.get("KEENFLOW_JIT", "").strip() or "1"
    if setting not in ("0", "1"):
        raise ValueError(f"KEENFLOW_JIT must be 0 or 1, but is {setting!r}")
    return setting == "1"


class Family:
    """The compiled versions of one graph structure, for arrays of given ranks and dtypes."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._versions: list[tuple[Pattern, Executable]] = []
        self._calls: Counter[Signature] = Counter()
        self._rejected: set[Signature] = set()
        self._general_count = 0
        # The calls that were interpreted since the last compilation.
        self._misses = 0

    def start(self, graph: Graph, arrays: Sequence[Array], signature: Signature) -> None:
        """Compiles a first version, general in the sizes that the graph expects to vary."""
        with self._lock:
            if not (self._calls or self._versions or self._rejected):
                self._calls[signature] += 1
                self._compile(graph, arrays, [foreseen(graph, arrays, signature), signature])

    def find(
        self, graph: Graph, arrays: Sequence[Array], signature: Signature, now: bool
    ) -> tuple["Executable", list[int]] | None:
        """Code for this call and the values of its symbols, or None if it is to be interpreted."""
        with self._lock:
            for pattern, executable in self._versions:
                if (symbols := pattern.match(signature)) is not None:
                    return executable, symbols
            if signature in self._rejected:
                return None
            if len(self._calls) >= _SIGNATURES_REMEMBERED:
                self._calls.clear()
                self._rejected.clear()
            self._calls[signature] += 1
            self._misses += 1
            is_hot = now or self._calls[signature] >= _HOT
            varies = len(self._calls) >= _HOT and self._general_count < _MOST_GENERAL_VERSIONS
            if varies and (is_hot or self._repays(graph, arrays)):
                return self._compile(graph, arrays, [*self._calls, signature])
            return self._compile(graph, arrays, [signature]) if is_hot else None

    def _repays(self, graph: Graph, arrays: Sequence[Array]) -> bool:
        """Reckoning takes as long as a small call, so it is done each time the misses double."""
        # A general version that leaves many calls unserved suggests that the next would too.
        rounds, rest = divmod(self._misses, _HOT * _PATIENCE**self._general_count)
        return not rest and rounds.bit_count() == 1 and payoff.repays(graph, arrays, self._misses)

    def _compile(
        self, graph: Graph, arrays: Sequence[Array], history: Sequence[Signature]
    ) -> tuple["Executable", list[int]] | None:
        # Imported here, since loading LLVM takes longer than all the rest of keenflow's start.
        from keenflow.jit.executable import Executable

        self._misses = 0
        pattern = Pattern(history)
        symbols = list(pattern.scope.hints)
        try:
            with collector.paused_for(graph):
                executable = Executable(graph, pattern.sources(graph, arrays), pattern.scope)
        except Exception as error:
            # The interpreter raises an op's error, at the right point among the effects. Any other
            # is the compiler's fault, and need not end the user's program.
            debug.log(1, f"not compiling {graph.name}: {error}")
            if not isinstance(error, errors.OpError):
                message = f"keenflow interprets {graph.name}, as it failed to compile: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._rejected.add(history[-1])
            del self._calls[history[-1]]
            return None
        self._general_count += len(history) > 1
        self._versions = [*self._versions[1 - _MOST_VERSIONS :], (pattern, executable)]
        return executable, symbols


class Compiler:
    """One function's `jit_compile` setting and families. A family goes with its last trace.

    One that `waits` is for a loop's body or a dataset's function. A few calls of those say nothing:
    the function around a loop may soon be compiled whole.
    """

    def __init__(self, jit_compile: bool | None, waits: bool = False) -> None:
        self.at_once = bool(jit_compile)
        self.waits = waits
        self._families: weakref.WeakValueDictionary[Any, Family] = weakref.WeakValueDictionary()

    def family(self, structure: Hashable, types: Hashable) -> Family:
        return self._families.setdefault((structure, types), Family())
