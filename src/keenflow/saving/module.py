"""`tf.Module`: a named object that finds the variables and modules in its attributes."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from keenflow.core import nest
from keenflow.core.naming import name_scope
from keenflow.core.trackable import BOOKKEEPING
from keenflow.ops.variable import Variable
from keenflow.saving.tracking import AutoTrackable

_VALID_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")

Path = tuple[Any, ...]


class Module(AutoTrackable):
    """Subclass it, and keep variables and other modules in attributes, nested or not."""

    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = BOOKKEEPING

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub("_", type(self).__name__).lower()
        elif not _VALID_NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} is not a valid module name. Module names must be valid Python "
                "identifiers (e.g. a valid class name)."
            )
        self._name = name
        with name_scope(name) as prefix:
            self._name_scope = name_scope(prefix)

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> name_scope:
        return self._name_scope

    @property
    def variables(self) -> Sequence[Variable]:
        """Its own by attribute name, then those of each submodule in turn."""
        return self._variables_that(lambda variable: True)

    @property
    def trainable_variables(self) -> Sequence[Variable]:
        return self._variables_that(lambda variable: variable.trainable)

    @property
    def non_trainable_variables(self) -> Sequence[Variable]:
        return self._variables_that(lambda variable: not variable.trainable)

    @property
    def submodules(self) -> Sequence["Module"]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Module)))

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Runs a method in its module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    def _variables_that(self, wanted: Callable[[Variable], bool]) -> tuple[Variable, ...]:
        found = self._flatten(
            predicate=lambda leaf: isinstance(leaf, Variable) and wanted(leaf),
            expand_composites=True,
        )
        return tuple(found)

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """The leaves of the attributes, each once; or with `with_path`, once for each path."""
        seen = {id(self)}

        def visit(module: Module, prefix: Path, above: frozenset[int]) -> Iterator[Any]:
            inner = []
            for name in sorted(vars(module), key=attribute_traversal_key):
                if name in self._TF_MODULE_IGNORED_PROPERTIES or name in BOOKKEEPING:
                    continue
                for path, leaf in _leaves(vars(module)[name], (*prefix, name), expand_composites):
                    if not with_path and id(leaf) in seen:
                        continue
                    seen.add(id(leaf))
                    if predicate is None or predicate(leaf):
                        yield (path, leaf) if with_path else leaf
                    if recursive and isinstance(leaf, Module) and id(leaf) not in above:
                        inner.append((leaf, path))
            for submodule, path in inner:
                yield from visit(submodule, path, above | {id(submodule)})

        return visit(self, (), frozenset(seen))


def _leaves(value: Any, path: Path, expand_composites: bool) -> Iterator[tuple[Path, Any]]:
    keys: Iterable[Any] | None
    if expand_composites and isinstance(value, nest.Composite):
        value = list(value._components())
    if not nest.is_nested(value):
        yield path, value
        return
    try:
        keys = nest.sorted_keys(value) if isinstance(value, Mapping) else None
    except TypeError as error:
        raise ValueError(f"Cannot search the attribute {path[0]!r} of a module: {error}") from None
    children = nest.children(value)
    keys = keys or getattr(value, "_fields", None) or nest.attrs_fields(type(value))
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from _leaves(child, (*path, key), expand_composites)
