"""Compiled loops, branches, lists, gathers and scatters against the interpreter.

The programs are seeded and all numbers whole, so both must agree exactly: in results, in errors,
and in what an error leaves in the variables. Every buffer lies against a forbidden page.
"""

import os
import random
from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import watching

EXAMPLES = int(os.environ.get("KEENFLOW_TEST_EXAMPLES", "120")) // 3
ROWS = 5


class State(NamedTuple):
    """`a` and `b` are `[batch, width]`, `table` is `ROWS` of those, and `at` is a scalar index."""

    a: Any
    b: Any
    table: Any
    at: Any
    fixed: Any
    growing: Any


class Outer(NamedTuple):
    """What a statement sees besides the state. `turn` is the counter of the nearest loop."""

    rows: Any
    weights: Any
    count: Any
    picks: Any
    variable: Any
    total: Any
    turn: Any = 1


def small(x):
    return tf.clip_by_value(x, -4, 4)


def digest(x):
    return tf.cast(tf.reduce_sum(x), tf.int32) % ROWS


def scattered(scatter):
    def step(s, o):
        return {"table": small(scatter(s.table, o.picks[:, None], tf.stack([s.a, s.b, -s.a])))}

    return step


def popped(s, o):
    pushed = tf.raw_ops.TensorListPushBack(input_handle=s.growing.flow, tensor=s.b)
    flow, item = tf.raw_ops.TensorListPopBack(
        input_handle=pushed, element_shape=-1, element_dtype=s.a.dtype
    )
    return {"a": tf.reshape(item, tf.shape(s.a)), "growing": s.growing._rebuilt([flow])}


def effect(change):
    def step(s, o):
        change(s, o)
        return {}

    return step


STEPS = [
    lambda s, o: {"a": s.b, "b": s.a},
    lambda s, o: {"a": small(s.a * s.b + 1)},
    lambda s, o: {"a": s.a[::-1], "b": small(s.b - s.a)},
    lambda s, o: {"a": small(s.a @ o.weights + s.b)},
    lambda s, o: {"b": small(o.rows[o.turn] @ o.weights + s.a)},
    lambda s, o: {"b": small(s.b + tf.reduce_sum(o.rows, 0) * 2)},
    lambda s, o: {"b": o.rows[o.turn]},
    lambda s, o: {"a": s.table[s.at]},
    lambda s, o: {"a": small(s.table[-1 - s.at, ::-1] + s.table[..., 0, None][o.turn])},
    lambda s, o: {"a": small(s.a + s.table[s.at, :, o.turn % 2, None])},
    lambda s, o: {"b": tf.gather(s.table, s.at)},
    lambda s, o: {"b": small(tf.reduce_sum(tf.gather(s.table, o.picks), 0))},
    lambda s, o: {"a": small(s.a + tf.gather(s.b, o.picks % 2, axis=1)[:, :1])},
    lambda s, o: {"a": small(s.a + tf.gather_nd(s.table, [[s.at, 0], [o.turn, 1]])[1])},
    lambda s, o: {"table": tf.tensor_scatter_nd_update(s.table, [[s.at]], [s.a])},
    lambda s, o: {"table": tf.tensor_scatter_nd_update(s.table, [[o.turn]], s.table[:1])},
    lambda s, o: {"table": small(tf.math.unsorted_segment_sum(s.table[:3], o.picks - 1, ROWS))},
    lambda s, o: {"table": s.table[::-1]},
    *map(scattered, [tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub]),
    lambda s, o: {"at": digest(s.a)},
    lambda s, o: {"at": (s.at + o.turn) % ROWS},
    lambda s, o: {"at": s.at + o.count // 4},
    lambda s, o: {"fixed": s.fixed.write(s.at, s.a)},
    lambda s, o: {"fixed": s.fixed.write(o.turn, small(s.a + s.b))},
    lambda s, o: {"fixed": s.fixed.write(o.turn, s.fixed.read(s.at))},
    lambda s, o: {"fixed": s.fixed.unstack(s.table)},
    lambda s, o: {"fixed": s.fixed.scatter(o.picks, s.table[:3])},
    lambda s, o: {"a": s.fixed.read(s.at)},
    lambda s, o: {"b": small(s.fixed.read(o.turn) + s.fixed.gather(o.picks)[2])},
    lambda s, o: {"table": s.fixed.stack()},
    lambda s, o: {"growing": s.growing.write(s.growing.size(), s.a)},
    lambda s, o: {"growing": s.growing.write(o.turn, s.b)},
    lambda s, o: {"b": s.growing.read(s.growing.size() - 1)},
    popped,
    lambda s, o: {"a": small(s.a + o.variable.sparse_read(s.at))},
    lambda s, o: {"b": small(s.b + o.total)},
    effect(lambda s, o: o.total.assign(small(o.total + s.a[0]))),
    effect(lambda s, o: o.variable.scatter_add(tf.IndexedSlices(s.table[:3, 0], o.picks))),
    effect(lambda s, o: o.variable.scatter_update(tf.IndexedSlices(s.a[:1], [s.at]))),
    effect(lambda s, o: o.variable.assign(o.variable[::-1])),
    effect(lambda s, o: tf.Assert(s.at + o.turn < 8, [s.at])),
]


def statement(rng, depth):
    """A function from the state and the surroundings to the next state."""
    if depth == 2 or rng.random() < [0.4, 0.8][depth]:
        step = rng.choice(STEPS)
        return lambda s, o: s._replace(**step(s, o))
    first, second = block(rng, depth + 1), block(rng, depth + 1)
    turns = rng.choice([0, 1, 3, ROWS, ROWS])

    def loop(test, start=0, step=1):
        def run(s, o):
            def body(turn, s):
                return turn + step, first(s, o._replace(turn=turn))

            return tf.while_loop(lambda turn, s: test(turn, s, o), body, (start, s))[1]

        return run

    return rng.choice(
        [
            loop(lambda turn, s, o: turn < turns),
            loop(lambda turn, s, o: turn >= 0, turns - 1, -1),
            loop(lambda turn, s, o: turn < o.count),
            loop(lambda turn, s, o: (turn < 4) & (digest(s.b) > 0)),
            lambda s, o: tf.cond(digest(s.a) > 1, lambda: first(s, o), lambda: s),
            lambda s, o: tf.switch_case(
                s.at - 1, [lambda: first(s, o), lambda: s, lambda: second(s, o)]
            ),
        ]
    )


def block(rng, depth):
    statements = [statement(rng, depth) for _ in range(rng.randint(1, 3) + (depth == 1))]

    def run(s, o):
        for each in statements:
            s = each(s, o)
        return s

    return run


def program(seed, variables, differentiate):
    body = block(random.Random(seed), 0)

    def run(rows, weights, count, picks):
        with tf.GradientTape() if differentiate else nullcontext() as tape:
            if differentiate:
                tape.watch([rows, weights])
            fixed = tf.TensorArray(rows.dtype, ROWS).write(0, rows[2])
            growing = tf.TensorArray(rows.dtype, 0, dynamic_size=True).write(0, rows[3])
            start = State(rows[0], rows[1], rows, picks[0], fixed, growing)
            s = body(start, Outer(rows, weights, count, picks, *variables))
            last = s.growing.read(s.growing.size() - 1)
            results = [s.a, s.b, s.table, s.fixed.stack(), last]
            loss = sum(tf.reduce_sum(x * x) for x in results)
        if differentiate:
            found = tape.gradient(loss, [rows, weights, *variables], unconnected_gradients="zero")
            return results + list(map(tf.convert_to_tensor, found))
        return [*results, s.at, s.growing.stack()]

    return run


def check(seed, differentiate, batches):
    """Returns, for each call that succeeds, the ops that it runs on NumPy."""
    rng = np.random.default_rng(seed)
    width = [2, 3, 9, 17][seed % 4]

    def whole(*shape):
        return rng.integers(-3, 4, shape).astype(np.float64)

    starts = [whole(ROWS, width), whole(width)]
    variables = list(map(tf.Variable, starts))

    def outcome(function, inputs):
        for variable, start in zip(variables, starts, strict=True):
            variable.assign(start)
        try:
            results, failure = function(*inputs), None
        except tf.errors.OpError as error:
            results, failure = [], (type(error), error.message)
        return [x.numpy() for x in (*results, *variables)], failure

    run = program(seed, variables, differentiate)
    specs = [((ROWS, None, width), tf.float64), ((width, width), tf.float64)]
    specs += [((), tf.int32), ((3,), tf.int32)]
    signature = [tf.TensorSpec(*spec) for spec in specs] if len(set(batches)) > 1 else None
    interpreted = tf.function(run, signature, autograph=False)
    compiled = tf.function(run, signature, autograph=False, jit_compile=True)
    native = []
    for batch, count in zip(batches, [3, 0, 6, 5, 2], strict=False):
        picks = rng.integers(-(count == 6), ROWS + (count == 6), 3, np.int32)
        inputs = list(
            map(tf.constant, (whole(ROWS, batch, width), whole(width, width), count, picks))
        )
        with mock.patch.dict(os.environ, KEENFLOW_JIT="0"):
            expected, failure = outcome(interpreted, inputs)
        # Without the fences, temporaries share the arena.
        with watching() as seen, fencing_every_buffer() if seed % 3 else nullcontext():
            results, raised = outcome(compiled, inputs)
        assert raised == failure
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)
        native += [] if failure else [seen.numpy_ops]
    return native


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_programs(seed):
    assert not any(check(seed, False, [2 + seed % 5] * 4))


@pytest.mark.parametrize("seed", range(1000, 1000 + EXAMPLES // 2))
def test_gradients(seed):
    # Nested flow can hide the length of a list from its gradient, which then runs on the kernels.
    check(seed, True, [2 + seed % 5] * 4)


def test_most_gradients_are_native():
    assert sum(not any(check(seed, True, [3])) for seed in range(1500, 1510)) >= 8


@pytest.mark.parametrize("seed", range(2000, 2000 + EXAMPLES // 4))
def test_changing_sizes(seed):
    check(seed, seed % 2 == 0, [3, 4, 6, 19, 2])
