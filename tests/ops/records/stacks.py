"""Stacks of tensors."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

_DTYPES = ("float32", "int64", "bool", "string")


def _filled(tf, *elements, max_size=-1):
    stack = raw(tf, "StackV2", max_size=max_size, elem_type=elements[0].dtype)
    return stack, [raw(tf, "StackPushV2", handle=stack, elem=x) for x in elements]


def _pop(tf, stack, like):
    return raw(tf, "StackPopV2", handle=stack, elem_type=like.dtype)


def _reversed(tf, *elements):
    stack, _ = _filled(tf, *elements)
    return [_pop(tf, stack, x) for x in elements]


def _two_stacks(tf, x, y):
    first, second = _filled(tf, x)[0], _filled(tf, y)[0]
    return [_pop(tf, first, x), _pop(tf, second, y)]


def _popped_twice(tf, x):
    stack, _ = _filled(tf, x)
    return [_pop(tf, stack, x), _pop(tf, stack, x)]


def _closed(tf, x, then_pop=False):
    stack, pushed = _filled(tf, x)
    raw(tf, "StackCloseV2", handle=stack)
    return _pop(tf, stack, x) if then_pop else pushed


RECORDS = [
    Record(
        "StackV2",
        Sample(_two_stacks, rand(2), rand(3), order=0),
        Bad(lambda tf, x: _filled(tf, x, max_size=[1, 2])[1], rand(2)),
    ),
    Record(
        "StackPushV2",
        Sample(
            lambda tf, *xs: _filled(tf, *xs, max_size=2)[1],
            rand(2),
            rand(),
            dtypes=_DTYPES,
            order=0,
        ),
        Bad(lambda tf, x: _filled(tf, x, x, max_size=1)[1], rand(2)),
        Bad(lambda tf, x, y: _filled(tf, x, y)[1], rand(2), np.int32([1])),
    ),
    Record(
        "StackPopV2",
        Sample(_reversed, rand(2, 3), rand(), rand(0), dtypes=_DTYPES, order=0, exact=True),
        Bad(_popped_twice, rand(2)),
    ),
    Record(
        "StackCloseV2",
        Sample(_closed, rand(2), order=0),
        Bad(lambda tf, x: _closed(tf, x, then_pop=True), rand(2), names="StackPopV2"),
    ),
]
