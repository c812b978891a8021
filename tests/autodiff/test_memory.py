"""A tape frees what its gradient does not need, at once: the cycle collector is off here."""

import contextlib
import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import keenflow as tf
from keenflow.autodiff import recording

LONG = 100_000


@pytest.fixture(autouse=True)
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def elements(tensor):
    """A weak reference to the tensor's array, which other tensor objects may share."""
    return weakref.ref(tensor._value)


def growth(work, warm_up=lambda: None):
    """The bytes that `work` leaves allocated."""
    warm_up()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def chain(x, length=LONG):
    for _ in range(length):
        x = x * 1.00001
    return x


def test_gradient_of_a_long_chain():
    x = tf.Variable(1.0, dtype=tf.float64)
    with tf.GradientTape() as tape:
        y = chain(x)
    np.testing.assert_allclose(tape.gradient(y, x), 1.00001**LONG, rtol=1e-10)


@pytest.mark.parametrize("first", ["tape", "result"])
@pytest.mark.parametrize("step", [tf.sin, tf.tanh], ids=["saves input", "saves output"])
def test_long_chain_is_dropped_without_a_gradient(first, step):
    x = tf.Variable([1.0])
    with tf.GradientTape() as tape:
        y = step(x)
        start = elements(y)
        for _ in range(LONG):
            y = step(y)
    assert start() is not None
    if first == "tape":
        del tape
    else:
        del y
    assert start() is None


@pytest.mark.parametrize("nested", [False, True], ids=["one tape", "two tapes"])
@pytest.mark.parametrize(
    ("use", "kept"),
    [
        pytest.param(lambda h, c: h * c, False, id="times a constant"),
        pytest.param(lambda h, c: c @ h, False, id="matmul by a constant"),
        pytest.param(lambda h, c: h + h, False, id="add"),
        pytest.param(lambda h, c: tf.reduce_sum(h), False, id="sum"),
        pytest.param(lambda h, c: tf.concat([h, c, h], 0), False, id="concat"),
        pytest.param(lambda h, c: tf.exp(h), False, id="exp"),
        pytest.param(lambda h, c: tf.sin(h), True, id="sin"),
        pytest.param(lambda h, c: h * h, True, id="times itself"),
    ],
)
def test_an_input_is_kept_only_if_the_gradient_reads_it(use, kept, nested):
    v, constant = tf.Variable(tf.ones([3, 3])), tf.ones([3, 3])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(v)
        with tf.GradientTape() if nested else contextlib.nullcontext():
            hidden = v + 1.0
            array = elements(hidden)
            y = use(hidden, constant)
            del hidden
            assert (array() is not None) == kept
    assert tape.gradient(y, v) is not None


@pytest.mark.parametrize(
    "side_branch",
    [tf.sin, lambda h: tf.unstack(tf.sin(h))[0], lambda h: tf.exp(tf.sin(h))],
    ids=["one op", "several outputs", "saved output"],
)
def test_dropping_an_output_frees_its_records(side_branch):
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape(persistent=True) as tape:
        hidden = v + 1.0
        array = elements(hidden)
        y, unused = hidden * 3.0, side_branch(hidden)
        del hidden
        assert array() is not None
        del unused
        assert array() is None
    assert tape.gradient(y, v).numpy().tolist() == [3, 3]


@pytest.mark.parametrize("step", [tf.sin, tf.unstack], ids=["one output", "several outputs"])
def test_a_tape_does_not_grow_with_dropped_ops(step, monkeypatch):
    # Dead references wait for the next sweep: about 20 kB of them at most, with this setting.
    monkeypatch.setattr(recording, "_FIRST_SWEEP", 64)
    x = tf.constant([1.0, 2.0])

    def work():
        for _ in range(3000):
            step(x)

    with tf.GradientTape() as tape:
        tape.watch(x)
        assert growth(work, warm_up=work) < 40_000


def _gradient(tapes, loss, v):
    tapes[0].gradient(loss, v)


def _gradient_for_something_else(tapes, loss, v):
    tapes[0].gradient(loss, tf.constant(1.0))


def _drop(tapes, loss, v):
    tapes.clear()


def _reset(tapes, loss, v):
    with tapes[0]:
        tapes[0].reset()


@pytest.mark.parametrize("finish", [_gradient, _gradient_for_something_else, _drop, _reset])
@pytest.mark.parametrize("layer", [tf.tanh, tf.function(tf.tanh)], ids=["eager", "function"])
def test_a_kept_loss_does_not_keep_activations(finish, layer):
    v = tf.Variable([1.0, 2.0])
    tapes = [tf.GradientTape()]
    with tapes[0]:
        hidden = layer(v * 2.0)
        array = elements(hidden)
        loss = tf.reduce_sum(hidden * hidden)
        del hidden
    assert array() is not None
    finish(tapes, loss, v)
    assert array() is None


def test_records_last_until_the_last_tape_that_saw_them_is_done():
    v = tf.Variable([0.0])
    with tf.GradientTape(persistent=True) as outer, tf.GradientTape() as inner:
        hidden = v * 2.0
        array = elements(hidden)
        y = tf.sin(hidden)
        del hidden
    assert inner.gradient(y, v).numpy() == outer.gradient(y, v).numpy() == 2
    assert array() is not None
    del outer
    assert array() is None


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("differentiate", [False, True])
def test_nothing_accumulates_over_many_tapes(persistent, differentiate):
    x, v = tf.constant([1.0, 2.0]), tf.Variable([1.0, 2.0])
    state = x

    def work(steps=1000):
        nonlocal state
        for _ in range(steps):
            with tf.GradientTape(persistent) as tape:
                tape.watch([x, state])
                state = tf.tanh(state * v + x)
            if differentiate:
                v.assign_sub(1e-3 * tape.gradient(state, [v, x])[0])

    assert growth(work, warm_up=work) < 8000


def test_a_used_tape_refuses_to_watch():
    v = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = v * v
    tape.gradient(y, v)
    with pytest.raises(RuntimeError, match="Enter it first"):
        tape.watch(y)


def test_a_variable_is_freed_with_its_last_tape():
    v = tf.Variable([1.0])
    with tf.GradientTape() as tape:
        y = v + 1.0
    array = elements(v.read_value())
    del v, tape
    assert array() is None
    assert y.numpy() == 2
