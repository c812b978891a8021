from collections import OrderedDict, defaultdict, deque, namedtuple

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
        results.append([tf.nest.is_nested(structure), repr(flat), repr(packed)])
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
