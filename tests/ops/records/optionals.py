"""Optionals."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw


def _some(tf, *values):
    return raw(tf, "OptionalFromValue", components=values)


def _get(tf, optional, *likes):
    types, shapes = [x.dtype for x in likes], [x.shape for x in likes]
    return raw(tf, "OptionalGetValue", optional=optional, output_types=types, output_shapes=shapes)


def _has(tf, optional):
    return raw(tf, "OptionalHasValue", optional=optional)


RECORDS = [
    Record("OptionalNone", Sample(lambda tf, x: _has(tf, raw(tf, "OptionalNone")), rand())),
    Record(
        "OptionalFromValue",
        Sample(lambda tf, *xs: _get(tf, _some(tf, *xs), *xs), rand(2), rand()),
    ),
    Record("OptionalHasValue", Sample(lambda tf, x: _has(tf, _some(tf, x)), rand(2))),
    Record(
        "OptionalGetValue",
        Sample(lambda tf, x: _get(tf, _some(tf, x), x), rand(2), dtypes=("float64", "string")),
        Bad(lambda tf, x: _get(tf, raw(tf, "OptionalNone"), x), rand(2)),
        Bad(lambda tf, x, y: _get(tf, _some(tf, x), y), rand(2), rand(3)),
        Bad(lambda tf, x, y: _get(tf, _some(tf, x), y), rand(), np.int32(1)),
    ),
]
