"""The initializer classes of the top level."""

import numpy as np

from tests.probing import attempt, differs


def values(tf):
    tf.random.set_seed(3)
    made = [
        tf.zeros_initializer(),
        tf.ones_initializer(),
        tf.constant_initializer(2),
        tf.constant_initializer([1, 2, 3, 4, 5, 6]),
        tf.random_uniform_initializer(),
        tf.random_uniform_initializer(1, 9, seed=5),
        tf.random_normal_initializer(),
        tf.random_normal_initializer(1.0, 2.0, seed=5),
    ]
    return [
        [
            [attempt(x, [2, 3], dtype) for dtype in ("float64", "int32", "string")][
                : 3 - (i in (2, 3))
            ],
            [x([2, 3]), x(shape=[3, 2]), x.get_config()],
            type(x).from_config(x.get_config()).get_config(),
            attempt(x, [2, 3], partition_shape=[1, 3], partition_offset=[1, 0]),
            attempt(x, [2, 3], colour=1),
        ]
        for i, x in enumerate(made)
    ]


def bad_constants(tf):
    return attempt(tf.constant_initializer, {}), attempt(tf.constant_initializer([1, 2]), [3])


@differs("A part has the shape that was asked for.", np.int32([[3, 4]]))
def part_of_a_constant(tf):
    initializer = tf.constant_initializer([1, 2, 3, 4], support_partition=True)
    return initializer([2, 2], partition_shape=[1, 2], partition_offset=[1, 0])
