from collections import OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

from tests.probing import attempt

_Point = namedtuple("Point", "x y")


def _structures():
    return [
        1,
        None,
        "text",
        b"bytes",
        [],
        [None, (), {}, [[1]]],
        {"b": 1, "a": (2, None), "c": {"z": 3, "y": 4}},
        OrderedDict(b=1, a=2),
        defaultdict(list, b=1, a=2),
        _Point([1, 2], _Point(3, 4)),
        deque([1, 2]),
        range(2),
        {1},
    ]


def flatten_and_pack(tf):
    results = []
    for structure in _structures():
        flat = tf.nest.flatten(structure)
        packed = tf.nest.pack_sequence_as(structure, list(range(len(flat))))
        # Python 3.12 changed how an OrderedDict is shown.
        shown = [*packed.items()] if isinstance(packed, OrderedDict) else packed
        results.append(
            [tf.nest.is_nested(structure), repr(flat), type(packed).__name__, repr(shown)]
        )
    return results


def bad_packing(tf):
    cases = [([1, 2], [1]), ([1], [1, 2]), (1, []), (1, [1, 2]), ([1], 1), ([1, 2], "ab")]
    return [attempt(tf.nest.pack_sequence_as, *case) for case in cases]


def unsortable_keys(tf):
    return tf.nest.flatten({1: 1, "a": 2})


def mapping_two_structures(tf):
    pairs = [
        (1, 2),
        ([1, (2, 3)], [4, (5, 6)]),
        ({"b": 1, "a": 2}, {"a": 3, "b": 4}),
        ({"b": 1, "a": 2}, OrderedDict(a=3, b=4)),
        (_Point(1, 2), namedtuple("Point", "x y")(3, 4)),
        (_Point(1, 2), namedtuple("Other", "x y")(3, 4)),
        (_Point(1, 2), (3, 4)),
        ([1], (2,)),
        ([1], [2, 3]),
        ([1], [[2]]),
        (1, [2]),
        ({"a": 1}, {"b": 2}),
    ]
    return [
        [
            attempt(tf.nest.map_structure, lambda a, b: a - b, *pair, check_types=check_types)
            for check_types in (True, False)
        ]
        for pair in pairs
    ]


def bad_mapping(tf):
    return attempt(tf.nest.map_structure, 1, [1]), attempt(tf.nest.map_structure, abs)


class _Attrs:
    """What the `attrs` library leaves on a class."""

    __attrs_attrs__ = (SimpleNamespace(name="b"), SimpleNamespace(name="a"))

    def __init__(self, b, a):
        self.b, self.a = b, a


class _Flattening:
    def __init__(self, label, *parts):
        self.label, self.parts = label, parts

    def __tf_flatten__(self):
        return (self.label,), self.parts

    @classmethod
    def __tf_unflatten__(cls, metadata, components):
        return cls(*metadata, *components)


def classes_that_are_structures(tf):
    results = []
    for structure in (_Attrs([1, 2], 3), _Flattening("label", 1, {"k": 2})):
        doubled = tf.nest.map_structure(lambda x, y: x + y, structure, structure)
        results.append([tf.nest.is_nested(structure), tf.nest.flatten(structure), vars(doubled)])
    return results, attempt(tf.nest.assert_same_structure, _Attrs(1, 2), _Attrs(1, [2]))


def an_attrs_instance_passes_through_a_function(tf):
    swap = tf.function(lambda pair: _Attrs(pair.a, pair.b + 1))
    results = [vars(swap(_Attrs(tf.constant(n), tf.constant(-n)))) for n in range(5)]
    return results, swap.experimental_get_tracing_count()
