"""Runs a function that is made of other ops in the ways that a record would."""

from tests.ops.samples import flatten, rand


def drawn(tf, *shape, dtype="float64", size=1):
    return tf.constant(rand(*shape, low=-size, high=size).draw(dtype, 0))


def every_way(tf, function, *inputs, gradient=True):
    """The results, those of a trace that knows only the ranks, and the gradients."""
    specs = [tf.TensorSpec([None] * len(x.shape), x.dtype) for x in inputs]
    traced = tf.function(function, input_signature=specs, autograph=False)(*inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = flatten(function(*inputs))
    if not gradient:
        return results, flatten(traced)
    weights = [drawn(tf, *y.shape, dtype=y.dtype.name) for y in results]
    gradients = [tf.convert_to_tensor(g) for g in tape.gradient(results, list(inputs), weights)]
    return results, flatten(traced), gradients
