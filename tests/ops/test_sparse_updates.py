"""What the records cannot show of sparse gradients and updates: their cost, and their failures."""

import tracemalloc

import numpy as np
import pytest

import keenflow as tf

WAYS = {"eager": lambda f: f, "traced": tf.function, "compiled": tf.function(jit_compile=True)}


def descend(v, rows):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(v, rows) ** 2 + tf.gather(v, rows))
    gradient = tape.gradient(loss, v)
    v.scatter_sub(tf.IndexedSlices(gradient.values * 0.25, gradient.indices))


def add_at_points(v, rows):
    v.scatter_nd_add(rows[:, None], tf.gather_nd(v, rows[:, None]))


def assign_slice(v, rows):
    v[1:3].assign(7.0)


STEPS = [(descend, -0.40625), (add_at_points, 16.0)]


@pytest.mark.parametrize(
    ("way", "step", "touched"),
    [*[(way, *step) for way in WAYS for step in STEPS], ("eager", assign_slice, 7.0)],
)
def test_a_step_allocates_only_for_the_rows_that_it_touches(way, step, touched):
    table = np.ones((50_000, 32), np.float32)
    v, rows, step = tf.Variable(table), tf.constant([1, 2]), WAYS[way](step)
    for _ in range(3):
        step(v, rows)
    tracemalloc.start()
    try:
        step(v, rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes / 10
    table[1:3] = touched
    np.testing.assert_array_equal(v.numpy(), table)


def _by_rows(name):
    return lambda v, at, x: getattr(v, f"scatter_{name}")(tf.IndexedSlices(x, at[:, 0]))


SCATTERS = {
    "scatter_nd": lambda v, at, x: tf.scatter_nd(at, x, [3, 2]),
    **{name: _by_rows(name) for name in ("update", "add", "sub", "mul", "div", "max", "min")},
}
for _name in ("update", "add", "sub", "max", "min"):
    SCATTERS[f"nd_{_name}"] = getattr(tf.Variable, f"scatter_nd_{_name}")
    SCATTERS[f"tensor_{_name}"] = getattr(tf, f"tensor_scatter_nd_{_name}")
MISFITS = [
    ([[0], [3]], (2, 2)),
    ([[0], [-1]], (2, 2)),
    ([[0], [2**40]], (2, 2)),
    ([[0], [0]], (3, 2)),
    ([[0], [0]], (2, 3)),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", SCATTERS)
def test_a_scatter_that_does_not_fit_raises_and_writes_nothing(name, compiled):
    v = tf.Variable(np.ones((3, 2), np.float32))

    def scatter(at, x):
        return SCATTERS[name](v, at, x) + 0

    if compiled:
        specs = [tf.TensorSpec([None, None], tf.int64), tf.TensorSpec([None, None])]
        scatter = tf.function(scatter, input_signature=specs, jit_compile=True)
    for at, shape in MISFITS:
        with pytest.raises(tf.errors.InvalidArgumentError):
            scatter(tf.constant(at, tf.int64), tf.fill(shape, 5.0))
    np.testing.assert_array_equal(v.numpy(), 1)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_compiled_segments_that_do_not_fit_raise(name):
    reduce = getattr(tf.math, f"unsorted_segment_{name}")
    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32)]
    f = tf.function(lambda x, ids: reduce(x, ids, 2) + 1, input_signature=specs, jit_compile=True)
    for ids in ([0, 2], [0], [0, 0, 0]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            f(tf.ones([2]), tf.constant(ids))


def test_integer_division_by_zero_writes_nothing():
    v = tf.Variable([6, 6])
    with pytest.raises(tf.errors.InvalidArgumentError, match="by zero"):
        v.scatter_div(tf.IndexedSlices([2, 0], [0, 1]))
    assert v.numpy().tolist() == [6, 6]


@pytest.mark.parametrize("rows", [2, 20_000])
def test_what_was_read_before_an_update_keeps_its_value(rows):
    v = tf.Variable(np.ones((rows, 2), np.float32))
    for read in (v.read_value, lambda: v[:1], lambda: v.sparse_read(0), lambda: v.gather_nd([0])):
        v[0].assign(1.0)
        before = read()
        v.scatter_add(tf.IndexedSlices(1.0, [0]))
        np.testing.assert_array_equal(before, 1)


@pytest.mark.parametrize("make", [tf.constant, tf.Variable])
def test_forward_mode_through_gathers(make):
    table = np.arange(8, dtype=np.float32).reshape(4, 2)
    x, tangent, rows = make(table), table + 1, [1, 3, 1]
    with tf.autodiff.ForwardAccumulator(x, tf.constant(tangent)) as accumulator:
        y = tf.gather(x, rows) ** 2 + tf.gather_nd(x, [[2]])
    np.testing.assert_array_equal(accumulator.jvp(y), (2 * table * tangent)[rows] + tangent[2])


def test_slices_as_a_target():
    x = tf.constant([[1.0], [2.0]])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        slices = tf.IndexedSlices(x * x, [2, 0], [3, 1])
    assert tape.gradient(slices, x).numpy().tolist() == [[2], [4]]
    assert tape.gradient(slices, x, tf.constant([[3.0], [0], [5]])).numpy().tolist() == [[10], [12]]
    with pytest.raises(TypeError, match="values"):
        tape.gradient(x, slices)
