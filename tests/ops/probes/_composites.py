"""Writes down results that may be sparse or ragged."""

from tests.probing import attempt


def shown(tf, value):
    if isinstance(value, tf.SparseTensor):
        return ["sparse", value.indices, value.values, value.dense_shape, value.shape]
    if isinstance(value, tf.RaggedTensor):
        return ["ragged", value.flat_values, list(value.nested_row_splits), value.shape]
    return [shown(tf, x) for x in value] if isinstance(value, list | tuple) else value


def results(tf, *functions):
    return [shown(tf, attempt(function)) for function in functions]


def both_ways(tf, x, spec, *functions):
    """Each function's result for `x`: eagerly, and from a trace for `spec`."""
    traces = [tf.function(f, input_signature=[spec], autograph=False) for f in functions]
    pairs = zip(functions, traces, strict=True)
    return [[shown(tf, attempt(way, x)) for way in pair] for pair in pairs]
