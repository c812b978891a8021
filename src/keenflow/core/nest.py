"""Nested structures, as `tf.nest` sees them.

Lists, tuples, named tuples and mappings are structures. So are the instances of `attrs` classes,
and of classes with `__tf_flatten__` and `__tf_unflatten__`. All else is a leaf, None included.
A mapping is flattened in the order of its sorted keys, and keeps its own order when it is packed.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, MappingView, Sequence
from typing import Any

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]

_TYPES_KEPT = 1024


class Composite:
    """A value made of tensors. It is a leaf, unless `expand_composites` asks for those tensors."""

    __slots__ = ()

    def _components(self) -> Sequence[Any]:
        """Its tensors or composites, in a fixed order. An optional one is None."""
        raise NotImplementedError

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> Any:
        """One like it, of other tensors, which may as well have come from one of `others`."""
        raise NotImplementedError

    def _loop_shapes(self) -> Sequence[Any]:
        """For each component, the shape that it keeps from turn to turn, and from call to call."""
        return [getattr(x, "_shape", None) for x in self._components()]

    def _static(self) -> Hashable:
        """What a trace may rely on besides the components, and so must be keyed by."""
        return None

    def _fits(self, static: Any) -> bool:
        """Whether a trace that was made for that `_static` can take this one."""
        return bool(self._static() == static)

    def _printed(self, components: Sequence[str]) -> str:
        """What `tf.print` shows, given the text of each component."""
        return f"{type(self).__name__}({', '.join(components)})"


class _Nests(dict[type, bool]):
    """Whether each type is a structure. Asking an abstract base class each time is slow."""

    def __missing__(self, kind: type) -> bool:
        if len(self) >= _TYPES_KEPT:
            self.clear()
        nests = issubclass(kind, Sequence | Mapping | MappingView)
        nests = nests and not issubclass(kind, str | bytes)
        nests = self[kind] = nests or _flattens_itself(kind) or attrs_fields(kind) is not None
        return nests


_NESTS = _Nests()


def is_nested(seq: Any) -> bool:
    return _NESTS[type(seq)]


def attrs_fields(kind: type) -> tuple[str, ...] | None:
    """The names of the fields of an `attrs` class, or None for any other class."""
    fields = getattr(kind, "__attrs_attrs__", None)
    return None if fields is None else tuple(field.name for field in fields)


def _flattens_itself(kind: type) -> bool:
    return hasattr(kind, "__tf_flatten__") and hasattr(kind, "__tf_unflatten__")


def sorted_keys(mapping: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        raise TypeError(f"nest only supports dicts with sortable keys: {list(mapping)}") from None


def children(structure: Any) -> Any:
    """The items one level down, in flattening order."""
    kind = type(structure)
    if kind is list or kind is tuple:
        return structure
    if isinstance(structure, Mapping):
        return [structure[key] for key in sorted_keys(structure)]
    if (fields := attrs_fields(kind)) is not None:
        return [getattr(structure, field) for field in fields]
    return structure.__tf_flatten__()[1] if _flattens_itself(kind) else structure


def rebuild(structure: Any, items: list[Any]) -> Any:
    """A structure like the given one, whose `children` are `items`."""
    kind = type(structure)
    if kind is list:
        return items
    if kind is tuple:
        return tuple(items)
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted_keys(structure), items, strict=True))
        ordered = {key: by_key[key] for key in structure}
        if isinstance(structure, defaultdict):
            return kind(structure.default_factory, ordered)
        return ordered if kind is dict else kind(ordered)
    if _is_named_tuple(structure) or attrs_fields(kind) is not None:
        return kind(*items)
    if _flattens_itself(kind):
        return structure.__tf_unflatten__(structure.__tf_flatten__()[0], tuple(items))
    return items if isinstance(structure, MappingView | range) else kind(items)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves, from left to right."""
    if expand_composites:
        return [part for leaf in flatten(structure) for part in _parts(leaf)]
    if not _NESTS[type(structure)]:
        return [structure]
    leaves: list[Any] = []
    _collect(structure, leaves)
    return leaves


def _parts(leaf: Any) -> Sequence[Any]:
    return flatten(list(leaf._components()), True) if isinstance(leaf, Composite) else (leaf,)


def pack_like_all(structures: Sequence[Any], flat: Sequence[Any]) -> Any:
    """Packs components, of which it is not known which of the equal `structures` they are from."""
    leaves, start = [], 0
    for leaf, *others in zip(*map(flatten, structures), strict=True):
        parts = flat[start : (start := start + len(_parts(leaf)))]
        if isinstance(leaf, Composite):
            components = pack_like_all([list(x._components()) for x in (leaf, *others)], parts)
            leaves.append(leaf._rebuilt(components, others))
        else:
            leaves.append(parts[0])
    return pack_sequence_as(structures[0], leaves)


def _collect(structure: Any, leaves: list[Any]) -> None:
    for child in children(structure):
        if _NESTS[type(child)]:
            _collect(child, leaves)
        else:
            leaves.append(child)


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """`structure` with its leaves replaced by those of `flat_sequence`."""
    if not _NESTS[type(flat_sequence)]:
        raise TypeError(f"Can only pack a sequence, but got a {type(flat_sequence).__name__}")
    if expand_composites and len(flat_sequence) == len(flatten(structure, True)):
        return pack_like_all([structure], list(flat_sequence))
    if expand_composites:
        structure = flatten(structure, True)  # For the message below.
    leaves = iter(flat_sequence)
    try:
        packed = _pack(structure, leaves) if _NESTS[type(structure)] else next(leaves)
        if next(leaves, leaves) is leaves:
            return packed
    except StopIteration:
        pass
    raise ValueError(
        f"Could not pack sequence. The structure has {len(flatten(structure))} leaves, but the "
        f"sequence has {len(flat_sequence)} items. Structure: {structure!r}"
    )


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    items = [
        _pack(child, leaves) if _NESTS[type(child)] else next(leaves)
        for child in children(structure)
    ]
    return rebuild(structure, items)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Applies `func` to the corresponding leaves of equal structures."""
    if not callable(func):
        raise TypeError(f"func must be callable, got: {func!r}")
    if not structure:
        raise ValueError("Must provide at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = zip(*[flatten(each, expand_composites) for each in structure], strict=True)
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in columns], expand_composites)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if the nesting differs, and TypeError if only a container's type does."""
    difference = _difference(nest1, nest2, check_types)
    if expand_composites and difference is None:
        for a, b in zip(flatten(nest1), flatten(nest2), strict=True):
            is_composite = isinstance(a, Composite) or isinstance(b, Composite)
            if is_composite and value_type(a) is not value_type(b):
                difference = ValueError, f"a {type(a).__name__} is not a {type(b).__name__}"
    if difference is not None:
        error_class, reason = difference
        raise error_class(
            f"The two structures don't have the same nested structure: {reason}.\n"
            f"First structure: {nest1!r}\nSecond structure: {nest2!r}"
        )


def value_type(value: Any) -> type:
    """The class of a value, or of the values that a spec describes."""
    kind: type = getattr(value, "value_type", type(value))
    return kind


def _difference(a: Any, b: Any, check_types: bool) -> tuple[type[Exception], str] | None:
    if is_nested(a) != is_nested(b):
        return ValueError, f"only one of {a!r} and {b!r} is a structure"
    if not is_nested(a):
        return None
    if check_types and not _same_type(a, b):
        return TypeError, f"a {type(a).__name__} is not a {type(b).__name__}"
    if check_types and isinstance(a, Mapping) and a.keys() != b.keys():
        return ValueError, f"the keys {list(a)} are not {list(b)}"
    lefts, rights = children(a), children(b)
    if len(lefts) != len(rights):
        return ValueError, f"the lengths {len(lefts)} and {len(rights)} differ"
    for left, right in zip(lefts, rights, strict=True):
        if difference := _difference(left, right, check_types):
            return difference
    return None


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _same_type(a: Any, b: Any) -> bool:
    if _is_named_tuple(a) and _is_named_tuple(b):
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    return type(a) is type(b) or any(
        isinstance(a, family) and isinstance(b, family) for family in (list, Mapping)
    )
