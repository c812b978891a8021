"""What a program may ask of autograph."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple


class Feature(enum.Enum):
    """Optional conversions. Only asserts and `print` depend on them; lists are never converted."""

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"

    @classmethod
    def all(cls) -> tuple["Feature", ...]:
        return tuple(cls)

    @classmethod
    def all_but(cls, exclude: Any) -> tuple["Feature", ...]:
        left_out = {*_listed(exclude), cls.ALL}
        return tuple(feature for feature in cls if feature not in left_out)


def _listed(features: Any) -> list[Feature]:
    several = isinstance(features, list | tuple | set | frozenset)
    return [] if features is None else list(map(Feature, features if several else [features]))


class Options(NamedTuple):
    recursive: bool = True
    asserts: bool = False
    prints: bool = False

    @staticmethod
    def of(features: Any, recursive: bool = True) -> "Options":
        """`features` is None, a `Feature`, or several."""
        given = set(_listed(features))
        if given == {Feature.LISTS}:
            raise NotImplementedError("keenflow has no Feature.LISTS. Use a tf.TensorArray.")
        wanted = set(Feature) if Feature.ALL in given else given
        return Options(
            recursive, Feature.ASSERT_STATEMENTS in wanted, Feature.BUILTIN_FUNCTIONS in wanted
        )


class LoopOptions(NamedTuple):
    maximum_iterations: Any = None
    shape_invariants: Sequence[tuple[Any, Any]] = ()


_UNSPECIFIED: Any = object()


def set_loop_options(
    parallel_iterations: Any = _UNSPECIFIED,
    swap_memory: Any = _UNSPECIFIED,
    maximum_iterations: Any = _UNSPECIFIED,
    shape_invariants: Any = _UNSPECIFIED,
) -> LoopOptions:
    """As the first statement of a loop on tensors, gives it the options of `tf.while_loop`.

    `shape_invariants` is a list of pairs: a loop variable, and its shape.
    """
    given = {"maximum_iterations": maximum_iterations, "shape_invariants": shape_invariants or ()}
    return LoopOptions(**{name: x for name, x in given.items() if x is not _UNSPECIFIED})
