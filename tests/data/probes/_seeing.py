"""What the probes of datasets share."""

import functools
import tempfile
from pathlib import Path

from tests.probing import attempt


def plain(tf, element):
    def of_leaf(leaf):
        if isinstance(leaf, tf.RaggedTensor):
            return leaf.to_list()
        if isinstance(leaf, tf.SparseTensor):
            return [leaf.indices, leaf.values, leaf.dense_shape]
        return [plain(tf, x) for x in leaf] if isinstance(leaf, tf.data.Dataset) else leaf

    return tf.nest.map_structure(of_leaf, element)


def steps(tf, dataset, most=40):
    """The elements, with an error in the place of each one that fails."""
    iterator, found = iter(dataset), []
    while len(found) < most and not isinstance(x := attempt(next, iterator), StopIteration):
        found.append(x if isinstance(x, Exception) else plain(tf, x))
    return found


def seen(tf, dataset):
    def spec(x):
        return x and (type(x).__name__, getattr(x, "shape", None), getattr(x, "dtype", None))

    specs = tf.nest.map_structure(spec, dataset.element_spec)
    return steps(tf, dataset), specs, dataset.cardinality()


def each(tf, **makers):
    return {name: attempt(lambda f=make: seen(tf, f())) for name, make in makers.items()}


def in_folder(probe):
    @functools.wraps(probe)
    def run(tf):
        with tempfile.TemporaryDirectory() as folder:
            return probe(tf, Path(folder))

    return run
