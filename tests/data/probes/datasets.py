"""Sources and transformations of datasets."""

import collections

import numpy as np

from tests.data.probes._seeing import each, seen, steps
from tests.probing import Raises, attempt, differs

_Pair = collections.namedtuple("_Pair", "x y")


def _sparse(tf):
    return tf.SparseTensor([[0, 1], [2, 0], [2, 3]], [1.0, 2.0, 3.0], [3, 4])


def _growing(tf):
    return tf.data.Dataset.range(1, 5, output_type=tf.int32).map(lambda n: tf.fill([n], n))


def sources(tf):
    D = tf.data.Dataset
    return each(
        tf,
        whole=lambda: D.from_tensors(([1, 2], {"a": "x"})),
        slices=lambda: D.from_tensor_slices(
            {"b": [[1.0], [2.0]], "a": (["x", "y"], [True, False])}
        ),
        named=lambda: D.from_tensor_slices(_Pair([1, 2], np.eye(2))).batch(2),
        no_rows=lambda: D.from_tensor_slices(np.zeros((0, 2))),
        sparse=lambda: D.from_tensor_slices((_sparse(tf), [1, 2, 3])),
        of_datasets=lambda: D.from_tensor_slices([D.range(2), D.range(3)]).flat_map(lambda x: x),
        down=lambda: D.range(5, 0, -2, output_type=tf.float32),
        counter=lambda: D.counter(3, -2, tf.int32).take(3),
        listed=lambda: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
        scalar=lambda: D.from_tensor_slices(1),
        unequal=lambda: D.from_tensor_slices(([1], [1, 2])),
        no_step=lambda: D.range(0, 5, 0),
        no_bounds=D.range,
    )


def generators(tf):
    make, ints = tf.data.Dataset.from_generator, tf.TensorSpec([None], tf.int32)

    def counting(n=3):
        yield from (list(range(i)) for i in range(n))

    def failing():
        yield [1]
        raise KeyError("lost")

    def reusing():
        buffer = np.zeros(1, np.int32)
        for _ in range(2):
            yield {"a": buffer.copy(), "b": ("x", 1)}

    nested = {"a": ints, "b": (tf.TensorSpec((), tf.string), tf.TensorSpec((), tf.float32))}
    return each(
        tf,
        signature=lambda: make(counting, output_signature=ints),
        arguments=lambda: make(counting, args=[2], output_signature=ints).repeat(2),
        nested=lambda: make(reusing, output_signature=nested),
        types=lambda: make(lambda: [(1.5, "a")], (tf.int64, tf.string), ([], None)),
        sparse=lambda: make(lambda: [_sparse(tf)], output_signature=tf.SparseTensorSpec([3, 4])),
        failing=lambda: make(failing, output_signature=ints),
        wrong_shape=lambda: make(lambda: [1], output_signature=ints),
        wrong_nest=lambda: make(lambda: [1], output_signature=(ints, ints)),
        no_types=lambda: make(counting),
        not_callable=lambda: make(counting(), output_signature=ints),
    )


def rearranged(tf):
    found = {}
    for kind, source in {
        "table": tf.data.Dataset.range(5),
        "stream": tf.data.Dataset.range(5).filter(lambda x: True),
        "empty": tf.data.Dataset.range(0),
    }.items():
        for method, *given in [
            *[(name, n) for name in ("take", "skip") for n in (-1, 0, 2, 9)],
            *[("repeat", 0), ("repeat", 2), ("shard", 2, 1), ("shard", 2, 2), ("batch", 2)],
            *[("batch", 2, True), ("batch", 0), ("enumerate", 4), ("prefetch", 2), ("cache",)],
        ]:
            found[f"{kind} {method} {given}"] = attempt(
                lambda: seen(tf, getattr(source, method)(*given))  # noqa: B023
            )
        found[f"{kind} for ever"] = seen(tf, source.repeat().skip(3).take(4))
        found[f"{kind} lengths"] = attempt(len, source), attempt(len, source.repeat())
    return found


def shuffled(tf):
    D, found = tf.data.Dataset, {}

    def passes(dataset):
        return [[x.tolist() for x in dataset.as_numpy_iterator()] for _ in range(3)]

    for size in (1, 3, 7, 8, 100, tf.data.UNKNOWN_CARDINALITY):
        tf.random.set_seed(None)
        found[size] = passes(D.range(8).shuffle(size, seed=5))
    found["fixed"] = passes(D.range(8).shuffle(4, 0, reshuffle_each_iteration=False).repeat(2))
    found["repeated"] = passes(D.range(6).shuffle(4, 1).repeat(2).batch(5))
    found["batches repeated"] = passes(D.range(6).shuffle(4, 1).batch(4).repeat(2))
    found["for ever"] = passes(D.range(6).shuffle(4, 1).repeat().take(14))
    found["stream"] = passes(D.range(9).map(lambda x: -x).shuffle(4, 2))
    found["long"] = passes(D.range(20000).shuffle(9000, 3).skip(19990))
    tf.random.set_seed(11)
    found["global"] = [passes(D.range(8).shuffle(8, seed)) for seed in (None, None, 2)]
    tf.random.set_seed(None)
    found["no buffer"] = attempt(lambda: list(D.range(3).shuffle(0)))
    return found


def batched(tf):
    D, words = tf.data.Dataset, tf.data.Dataset.from_tensor_slices([["a"], ["bc"], [""]])
    pairs = _growing(tf).map(lambda x: {"x": x, "n": tf.size(x)})
    return each(
        tf,
        strings=lambda: words.map(lambda x: (x, x[0])).batch(2),
        gathered=lambda: words.batch(2).batch(1),
        unequal=lambda: _growing(tf).batch(2),
        sparse=lambda: D.from_tensor_slices(_sparse(tf)).batch(2),
        sparse_back=lambda: D.from_tensor_slices(_sparse(tf)).batch(2).unbatch(),
        back=lambda: D.range(5).batch(2).unbatch(),
        back_known=lambda: D.range(5).batch(2, True).unbatch(),
        again=lambda: D.range(7).batch(2).rebatch(3, True),
        back_scalars=lambda: D.range(5).unbatch(),
        padded=lambda: _growing(tf).padded_batch(3),
        padded_to=lambda: _growing(tf).padded_batch(2, 4, -1, drop_remainder=True),
        padded_nest=lambda: pairs.padded_batch(2, {"x": [None], "n": []}, {"x": 9, "n": 0}),
        padded_words=lambda: words.map(lambda x: tf.tile(x, tf.shape(x))).padded_batch(2, [None]),
        too_long=lambda: _growing(tf).padded_batch(2, [3]),
        wrong_rank=lambda: _growing(tf).padded_batch(2, [3, 3]),
        wrong_filler=lambda: _growing(tf).padded_batch(2, padding_values=1.5),
    )


@differs("TensorFlow fails while wording its TypeError.", {"flat_map_tensor": Raises("TypeError")})
def combined(tf):
    D = tf.data.Dataset
    a, b = D.range(3), D.from_tensor_slices(["x", "y"])

    def run(n):
        return D.from_tensors(n).repeat(n)

    return each(
        tf,
        zip=lambda: D.zip((a, {"b": b, "c": a.repeat()})),
        zip_spread=lambda: D.zip(a, b),
        zip_list=lambda: D.zip([a, b]),
        concatenate=lambda: a.batch(3, True).concatenate(a.batch(2, True)),
        concatenate_unlike=lambda: a.concatenate(b),
        flat_map=lambda: D.range(4).flat_map(run).filter(lambda x: True),
        flat_map_tensor=lambda: a.flat_map(lambda x: x),
        interleave=lambda: D.range(6).interleave(run, 3, 2),
        interleave_wide=lambda: D.range(4).interleave(run, 9, num_parallel_calls=2),
        window=lambda: D.range(7).window(3, 2),
        window_apart=lambda: D.range(9).window(2, 4, 2, True).flat_map(lambda w: w.batch(2)),
        window_nest=lambda: D.zip(a, b).window(2, 1),
        grouped=lambda: D.range(9).group_by_window(lambda x: x % 3, lambda _, w: w.batch(2), 2),
        unique=lambda: D.from_tensor_slices([3, 1, 3, 2, 1]).unique(),
        applied=lambda: a.apply(lambda x: x.skip(1)),
    )


def ragged(tf):
    D, deep = tf.data.Dataset, tf.ragged.constant([[[1], []], [], [[2, 3], [4]]])
    rows = D.from_tensor_slices((tf.ragged.constant([["a"], [], ["b", "c"]]), [1, 2, 3]))
    return each(
        tf,
        rows=lambda: rows,
        batches=lambda: rows.batch(2),
        deep=lambda: D.from_tensor_slices(deep),
        deep_batches=lambda: D.from_tensor_slices(deep).batch(2, True),
        deep_back=lambda: D.from_tensor_slices(deep).batch(2).unbatch().unbatch(),
        mapped=lambda: rows.batch(2).map(lambda x, y: x.row_lengths()),
        of_dense=lambda: _growing(tf).map(lambda x: (x, x[0])).ragged_batch(3),
        of_matrices=lambda: _growing(tf).map(lambda x: x[:, None] + x).take(2).ragged_batch(2),
    )


def buckets(tf):
    bucket = _growing(tf).repeat(2).bucket_by_sequence_length
    return each(
        tf,
        longest=lambda: bucket(tf.size, [3], [3, 2], padding_values=-1),
        boundary=lambda: bucket(tf.size, [2, 6], [2, 4, 1], pad_to_bucket_boundary=True),
        unpadded=lambda: bucket(tf.size, [2, 3, 4], [2] * 4, no_padding=True, drop_remainder=True),
        uneven=lambda: bucket(tf.size, [3], [3]),
    )


def mapped(tf):
    D, weight, calls = tf.data.Dataset, tf.Variable(2, dtype=tf.int64), []
    a = D.range(4)

    def branching(x):
        calls.append(1)
        if x % 2 == 0:
            x = x * weight
        return x

    found = each(
        tf,
        spread=lambda: D.zip(a, a).map(lambda x, y: [x + y, {"k": 1.5}, [x, y]]),
        named=lambda: a.map(lambda x: _Pair(x, "s")).map(lambda p: p.x),
        branching=lambda: a.map(branching, tf.data.AUTOTUNE),
        python=lambda: a.map(lambda x: tf.numpy_function(np.square, [x], tf.int64)),
        filter=lambda: a.filter(lambda x: x != 1),
        filter_number=lambda: a.filter(lambda x: x),
        take_while=lambda: a.take_while(lambda x: x < 2),
        scan=lambda: a.scan(np.int64(0), lambda total, x: (total + x, total)),
        scan_growing=lambda: a.scan(np.int64([]), lambda s, x: (tf.concat([s, [x]], 0), s)),
        scan_no_pair=lambda: a.scan(0, lambda s, x: s),
        no_element=lambda: a.map(lambda x: object()),
    )
    scaled = a.map(lambda x: x * weight)
    weight.assign(5)
    return found, len(calls), steps(tf, scaled)


def errors_lose_one_element(tf):
    D = tf.data.Dataset
    checked = D.from_tensor_slices([1.0, np.nan, 2.0, 3.0, 4.0]).map(
        lambda x: tf.debugging.check_numerics(x, "bad")
    )
    ways = {
        "itself": checked,
        "ignored": checked.ignore_errors(),
        "prefetch": checked.prefetch(1),
        "repeat": checked.repeat(2),
        "zip": D.zip(checked, D.range(5)),
        "flat_map": checked.flat_map(D.from_tensors),
        "inner": D.range(2).interleave(lambda _: checked, 2).ignore_errors(),
        "shuffle": checked.shuffle(3, 1).ignore_errors(),
        "shard": checked.filter(lambda x: x > 1).enumerate(),
        "too few": D.range(2).apply(tf.data.experimental.assert_cardinality(3)),
    }
    return {name: steps(tf, x, 3 if name == "too few" else 40) for name, x in ways.items()}


def results(tf):
    a = tf.data.Dataset.range(4)
    iterator = iter(a.take(2))
    return (
        a.reduce(np.int64(1), lambda total, x: total + x),
        a.reduce({"n": 0, "all": np.int64([])}, lambda s, x: {"n": s["n"] + 1, "all": [x, x]}),
        attempt(a.reduce, 0, lambda total, x: x),
        [attempt(x.get_single_element) for x in (a.take(1), a, a.take(0))],
        list(a.map(lambda x: {"x": x, "v": [x], "s": "a"}).take(1).as_numpy_iterator()),
        [iterator.get_next(), iterator.get_next_as_optional().get_value()],
        [iterator.get_next_as_optional().has_value(), attempt(iterator.get_next)],
        isinstance(iterator, tf.data.Iterator),
        bool(a.take(0)),
    )


def cached(tf):
    calls = tf.Variable(0)
    source = tf.data.Dataset.range(3).map(lambda x: calls.assign_add(1))
    whole, part = source.cache(), source.cache()
    return [steps(tf, x) for x in (whole, whole, whole.batch(2))], len(steps(tf, part.take(1)))


def seeded_functions(tf):
    tf.random.set_seed(3)
    noisy = tf.data.Dataset.range(2).map(lambda x: tf.random.uniform(()))
    found = [steps(tf, x) for x in (noisy, noisy, noisy.repeat(2))]
    tf.random.set_seed(None)
    return found


def options(tf):
    first, second = tf.data.Options(), tf.data.Options()
    first.deterministic, second.threading.private_threadpool_size = False, 2
    second.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    a = tf.data.Dataset.range(2)
    merged = a.with_options(second).batch(1).with_options(first).options()
    return (
        (merged.deterministic, merged.experimental_deterministic, a.options().deterministic),
        merged.threading.private_threadpool_size,
        merged.experimental_distribute.auto_shard_policy.name,
        [attempt(setattr, first, *pair) for pair in (("typo", 1), ("deterministic", "no"))],
    )
