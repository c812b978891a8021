"""Datasets and iterators in `tf.function`."""

import numpy as np

from tests.data.probes._seeing import steps
from tests.probing import attempt, differs


def loops(tf):
    @tf.function
    def total(items):
        result = np.int64(0)
        for x in items:
            if x == 6:
                break
            result += x
        return result

    D = tf.data.Dataset
    sums = [total(x) for x in (D.range(4), D.range(9), D.range(0), D.range(3).map(abs))]
    traces = total.experimental_get_tracing_count()
    iterator = iter(D.range(9))
    sums += [total(iterator), total(iterator), total(iterator), total(iter(D.range(3)))]
    return sums, traces, total.experimental_get_tracing_count()


def iterators(tf):
    captured = iter(tf.data.Dataset.range(5).map(lambda x: {"x": x, "y": (x, "a")}))
    step = tf.function(lambda: next(captured))
    take = tf.function(lambda iterator: next(iterator))
    short = iter(tf.data.Dataset.range(2))
    return (
        [step(), next(captured), step(), step(), step(), attempt(step)],
        [attempt(take, short) for _ in range(3)],
    )


def made_inside(tf):
    @tf.function
    def batches(x, size):
        return tf.data.Dataset.from_tensor_slices(x).map(lambda row: row + x[0]).batch(size)

    @tf.function
    def first_two(dataset):
        iterator = iter(dataset)
        return next(iterator), iterator.get_next_as_optional().get_value(), dataset.cardinality()

    @tf.function
    def order():
        return tf.data.Dataset.range(6).shuffle(6, seed=4).batch(6).get_single_element()

    sizes = [tf.constant(n, tf.int64) for n in (2, 1, 2, 2)]
    made = [batches(tf.constant([1.0, 2.0, 4.0]) * i, n) for i, n in enumerate(sizes)]
    return [steps(tf, x) for x in made], first_two(made[2]), order(), order()


def built_ins(tf):
    a = tf.data.Dataset.range(3)

    @tf.function
    def weighted():
        result = len(a)
        for i, x in enumerate(a, 2):
            for y, z in zip(a, a.skip(1)):  # noqa: B905
                result += i * x + y * z
        return result, a.reduce(result, lambda total, x: total + x)

    return [weighted() for _ in range(4)]


def signatures(tf):
    spec = tf.TensorSpec([None], tf.int64)
    first = tf.function(lambda x: next(iter(x)), input_signature=[tf.data.DatasetSpec(spec)])
    step = tf.function(lambda x: next(x), input_signature=[tf.data.IteratorSpec(spec)])
    a = tf.data.Dataset.range(5)
    return first(a.batch(2)), first(a.batch(3, True)), step(iter(a.batch(4)))


def training(tf):
    weight = tf.Variable(0.0)
    dataset = tf.data.Dataset.from_tensor_slices(([1.0, 2.0, 3.0], [2.0, 4.0, 6.0])).batch(2)

    @tf.function
    def epoch():
        for x, y in dataset.prefetch(1):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((weight * x - y) ** 2)
            weight.assign_sub(0.02 * tape.gradient(loss, weight))
        return weight.value()

    return [epoch() for _ in range(5)]


@differs("TensorFlow gives no gradient for a loop over a dataset.", np.float32(6))
def gradient_of_a_loop(tf):
    weight, dataset = tf.Variable(0.0), tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0])

    @tf.function
    def slope():
        with tf.GradientTape() as tape:
            loss = 0.0
            for x in dataset:
                loss += tf.reduce_sum(weight * x)
        return tape.gradient(loss, weight)

    return slope()
