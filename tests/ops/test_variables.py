"""Reads are snapshots and updates are atomic, however they are run."""

import functools
import threading

import numpy as np
import pytest

import keenflow as tf
from tests.threads import together

# From this size on, NumPy and compiled code both let other threads run while they work.
LARGE = 400_000


def eager(function):
    return function


def compiled(function):
    return tf.function(function, jit_compile=True)


def interpreted(function):
    return tf.function(function, jit_compile=False)


each_way = pytest.mark.parametrize("way", [eager, interpreted, compiled])
each_mix = pytest.mark.parametrize(
    "ways",
    [(eager, eager), (compiled, compiled), (eager, compiled)],
    ids=["eager", "compiled", "mixed"],
)
each_size = pytest.mark.parametrize(("size", "steps"), [(3, 1000), (LARGE, 40)])


@each_way
@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda v: v.read_value(), id="read_value"),
        pytest.param(tf.identity, id="identity"),
        pytest.param(lambda v: v[:], id="slice"),
        pytest.param(lambda v: tf.reshape(v, [2, 1]), id="reshape"),
    ],
)
def test_a_read_is_a_snapshot(way, read):
    v = tf.Variable([0.0, 10.0])

    @way
    def step():
        before = read(v)
        v.assign_add([1.0, 1.0])
        return before, read(v)

    update = way(lambda: v.assign_add([1.0, 1.0], read_value=False))
    seen = []
    for _ in range(3):
        seen += [*step(), read(v)]
        update()
        update()
    counts = [0, 1, 1, 3, 4, 4, 6, 7, 7]
    assert [x.numpy().ravel().tolist() for x in seen] == [[n, n + 10] for n in counts]


@each_way
def test_an_assigned_value_is_not_changed_by_later_updates(way):
    a, b = tf.Variable([0.0]), tf.Variable([0.0])

    @way
    def share(x):
        a.assign(x)
        b.assign(a)
        doubled = x * 2.0
        a.assign(doubled)
        return doubled

    @way
    def update():
        a.assign_add([10.0])
        b.assign_add([100.0])

    x = tf.constant([1.0])
    doubled = share(x)
    update()
    update()
    assert [y.numpy().item() for y in (x, doubled, a, b)] == [1, 2, 22, 201]


@each_way
def test_variables_can_be_swapped(way):
    a, b = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0])

    @way
    def swap():
        held = a.read_value()
        a.assign(b[::-1])
        b.assign(held)

    for _ in range(3):
        swap()
    assert (a.numpy().tolist(), b.numpy().tolist()) == ([3, 4], [2, 1])


@each_way
@pytest.mark.parametrize("tape_inside", [False, True], ids=["tape around", "tape inside"])
def test_a_gradient_uses_the_value_that_was_read(way, tape_inside):
    v = tf.Variable([2.0])

    def forward():
        y = v * v * v
        v.assign_add([1.0])
        return y

    def gradient(forward, update):
        with tf.GradientTape() as tape:
            y = forward()
        update()
        return tape.gradient(y, v)

    def update():
        v.assign_add([1.0])

    if tape_inside:
        step = way(lambda: gradient(forward, update))
    else:
        step = functools.partial(gradient, way(forward), way(update))
    assert [step().numpy().item() for _ in range(3)] == [3 * 2**2, 3 * 4**2, 3 * 6**2]


@each_mix
@each_size
def test_updates_from_several_threads_are_not_lost(ways, size, steps):
    a, b, ones = tf.Variable(tf.zeros([size])), tf.Variable(tf.zeros([size])), tf.ones([size])

    def forwards():
        a.assign_add(ones)
        b.assign_sub(ones)

    # In the other order, which would deadlock if locks were taken in program order.
    def backwards():
        b.assign_sub(ones)
        a.assign_add(ones)

    def repeat(update):
        return lambda: [update() for _ in range(steps)]

    together(*[repeat(way(update)) for way in ways for update in (forwards, backwards)])
    np.testing.assert_array_equal(a.numpy(), 4 * steps)
    np.testing.assert_array_equal(b.numpy(), -4 * steps)


@pytest.mark.parametrize("writing", [eager, compiled])
@pytest.mark.parametrize("reading", [eager, compiled])
@pytest.mark.parametrize("read", [tf.identity, tf.abs], ids=["snapshot", "computed"])
def test_a_reader_never_sees_half_an_update(writing, reading, read):
    v, ones = tf.Variable(tf.zeros([LARGE])), tf.ones([LARGE])
    update, look = writing(lambda: v.assign_add(ones, read_value=False)), reading(lambda: read(v))
    update()
    look()
    done = threading.Event()

    def writer():
        try:
            while not done.is_set():
                update()
        finally:
            done.set()

    def reader():
        counts = set()
        try:
            while len(counts) < 25 and not done.is_set():
                seen = look().numpy()
                assert seen.min() == seen.max()
                counts.add(seen[0])
        finally:
            done.set()

    together(writer, reader)


@each_way
@pytest.mark.parametrize("method", ["assign", "assign_add", "assign_sub"])
@pytest.mark.parametrize("size", [0, 1, 4])
def test_a_failed_update_changes_nothing(way, method, size):
    v = tf.Variable([1.0, 2.0, 3.0])
    v.assign_add([1.0, 1.0, 1.0])

    # In a trace the size is unknown, so the failure comes only when the function runs.
    update = way(lambda n: getattr(v, method)(tf.ones([n]), read_value=False))
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="shape"):
        update(tf.constant(size))
    assert v.numpy().tolist() == [2, 3, 4]
    update(tf.constant(3))
    after = {"assign": [1, 1, 1], "assign_add": [3, 4, 5], "assign_sub": [1, 2, 3]}
    assert v.numpy().tolist() == after[method]


@each_way
def test_an_update_whose_operand_fails_changes_nothing(way):
    v = tf.Variable([6, 6])
    update = way(lambda divisor: v.assign_add(v // divisor, read_value=False))
    update(tf.constant([3, 3]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        update(tf.constant([2, 0]))
    assert v.numpy().tolist() == [8, 8]


def test_only_a_slice_of_a_variable_can_be_assigned_to():
    v = tf.Variable([1.0, 2.0])
    with pytest.raises(AttributeError, match="slice of a variable"):
        (v + 1)[0].assign(3.0)


@pytest.mark.parametrize("argument", ["caching_device", "variable_def", "import_scope"])
def test_an_argument_that_is_not_built_is_named(argument):
    with pytest.raises(NotImplementedError, match=argument):
        tf.Variable(1.0, **{argument: "x"})
