import copy
import dataclasses
import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf

# Enough calls to pass from the general path and the interpreter to a guard and machine code.
WARM = 5


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_function_owns_the_variables_it_captures():
    class Model:
        def __init__(self):
            self.w = tf.Variable(3.0)

        @tf.function
        def apply(self, x):
            return self.w * x

    concrete = Model().apply.get_concrete_function(tf.TensorSpec([]))
    gc.collect()
    assert [concrete(2.0).numpy() for _ in range(WARM)] == [6] * WARM


@pytest.mark.parametrize("taped", [False, True])
def test_dropped_function_frees_its_captures_at_once(taped, no_cycle_collector):
    def use():
        v, big = tf.Variable(1.0), tf.constant(np.ones(1000, np.float32))
        f = tf.function(lambda x: x * v * big)
        for _ in range(WARM):
            if taped:
                with tf.GradientTape() as tape:
                    y = f(tf.ones([]))
                tape.gradient(y, v)
            else:
                f(tf.ones([]))
        return [weakref.ref(x) for x in (f, v, v._storage, big)]

    assert [reference() for reference in use()] == [None] * 4


def test_method_does_not_keep_its_instance(no_cycle_collector):
    class Model:
        def __init__(self):
            self.w = tf.Variable(3.0)

        @tf.function
        def apply(self, x):
            return self.w * x

    model = Model()
    references = weakref.ref(model), weakref.ref(model.w)
    apply = model.apply
    assert apply == model.apply != Model().apply
    del model
    assert [apply(tf.ones([])).numpy() for _ in range(WARM)] == [3] * WARM
    del apply
    assert [reference() for reference in references] == [None, None]


def test_method_of_an_instance_without_weak_references():
    class Scale:
        __slots__ = ("by",)

        @tf.function
        def apply(self, x):
            return x * self.by

    a, b = Scale(), Scale()
    a.by, b.by = 2.0, 3.0
    assert [scale.apply(1.0).numpy() for scale in (a, a, a, b)] == [2, 2, 2, 3]


def test_trace_dies_with_the_object_that_keys_it(no_cycle_collector):
    class Layer:
        def __init__(self):
            self.w = tf.Variable(2.0)

        def read(self):
            return self.w

    by_object, by_method = tf.function(lambda x: x.w + 1), tf.function(lambda read: read() + 1)
    layer = Layer()
    for _ in range(WARM):
        assert by_object(layer).numpy() == by_method(layer.read).numpy() == 3
    assert by_method.experimental_get_tracing_count() == 1
    reference = weakref.ref(layer.w)
    del layer
    assert reference() is None


@pytest.mark.parametrize("concrete", [False, True])
def test_arguments_that_are_one_variable_keep_program_order(concrete):
    variables = [tf.Variable(start) for start in (1.0, 10.0, 100.0)]
    expected = [1.0, 10.0, 100.0]

    @tf.function
    def f(u, v):
        u.assign_add(1.0)
        variables[2].assign_add(2.0)
        return u + v + variables[2]

    call = f.get_concrete_function(*variables[:2]) if concrete else f
    for i, j in [(0, 1), (0, 0), (0, 1), (2, 1), (0, 2), (1, 1), (2, 2)]:
        for _ in range(WARM):
            expected[i] += 1
            expected[2] += 2
            assert call(variables[i], variables[j]).numpy() == sum(expected[k] for k in (i, j, 2))


def test_dataclass_is_a_structure():
    @dataclasses.dataclass
    class Batch:
        x: object
        scale: float

    f = tf.function(lambda batch: batch.x * batch.scale)
    batches = [Batch(tf.constant(float(x)), 2.0) for x in range(WARM)] + [Batch(tf.ones([]), 3.0)]
    assert [f(batch).numpy() for batch in batches] == [0, 2, 4, 6, 8, 3]
    assert f.experimental_get_tracing_count() == 2
    assert batches[0].x.numpy() == 0


def test_array_argument_is_not_shared():
    v = tf.Variable([0.0, 0.0])

    @tf.function
    def keep(x):
        v.assign(x)
        return x, tf.reshape(x, [2, 1])

    for _ in range(WARM):
        array = np.ones(2, np.float32)
        results = keep(array)
        array[:] = 7
        assert [np.sum(x.numpy()) for x in (*results, v)] == [2, 2, 2]


def test_results_are_new_structures():
    f = tf.function(lambda: {"a": [1]})
    for _ in range(WARM):
        assert len(f().pop("a")) == 1


def test_usual_calls_take_the_short_path(monkeypatch):
    f = tf.function(lambda batch, v, rate=0.5, **named: batch[0] * v * rate + named["it's"])
    args = (tf.ones([2]), np.ones(3), {"n": np.int32(1)}), tf.Variable(4.0)
    kwargs = {"it's": tf.ones([])}
    for _ in range(WARM):
        f(*args, **kwargs)
    monkeypatch.setattr(f, "_call", None)
    assert f(*args, **kwargs).numpy().tolist() == [3, 3]


ARGUMENTS = st.recursive(
    st.sampled_from([0, 1, 1.0, True, 0.0, -0.0, float("nan"), "a", None])
    | st.sampled_from([np.ones(1), np.zeros(1), np.ones(2), np.ones(1, np.int32), np.int32(1)])
    | st.sampled_from([[1.0], [2.0], 1, [[1.0]]]).map(lambda x: tf.constant(x)),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from("ab"), inner, max_size=1)
    ),
    max_leaves=2,
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(ARGUMENTS, min_size=2, max_size=12))
def test_earlier_calls_never_change_a_result(arguments):
    def show(structure):
        return repr(tf.nest.map_structure(lambda x: x if x is None else tf.constant(x), structure))

    same = tf.function(lambda x: x)
    for argument in arguments:
        assert [show(same(argument)) for _ in range(2)] == [show(argument)] * 2


def test_variable_starts_from_one_random_draw():
    made = []

    @tf.function
    def f():
        if not made:
            draw = tf.random.normal([4])
            made.extend([tf.Variable(draw), tf.Variable(-draw)])
        return made[0] + made[1]

    assert not f().numpy().any()
    assert made[0].numpy().all()


def test_variable_cannot_start_from_a_spec():
    made = []
    f = tf.function(lambda x: None if made else made.append(tf.Variable(x + 1)))
    with pytest.raises(ValueError, match="only a TensorSpec"):
        f.get_concrete_function(tf.TensorSpec([]))


def test_endless_recursion_is_refused():
    @tf.function
    def f(x):
        return f(x + 1)

    with pytest.raises(RecursionError, match="f calls itself"):
        f(tf.constant(1))
    assert tf.executing_eagerly()


def test_branching_on_a_tensor_names_autograph():
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="autograph"):
        tf.function(lambda x: 1 if x > 0 else 2, autograph=False)(tf.constant(1))


def test_an_attribute_that_could_change_the_result_is_refused():
    with pytest.raises(ValueError, match="_disable_acd"):
        tf.function(abs, experimental_attributes={"_disable_acd": True})


def test_threads_share_one_trace_and_lose_no_update():
    v = tf.Variable(0)
    f = tf.function(lambda x: v.assign_add(x, read_value=False))
    start = threading.Barrier(4)

    def work(_):
        start.wait(timeout=60)
        for _ in range(200):
            f(tf.constant(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (v.numpy(), f.experimental_get_tracing_count()) == (800, 1)


def test_other_threads_stay_eager_during_a_trace():
    with ThreadPoolExecutor(1) as pool:
        f = tf.function(lambda x: x + pool.submit(lambda: (tf.ones([]) + 1).numpy()).result())
        assert f(tf.ones([])).numpy() == 3


def test_eager_tape_differentiated_inside_a_function():
    x = tf.constant(3.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.function(lambda x: x * x * x)(x)
    assert tf.function(lambda seed: tape.gradient(y, x, seed))(tf.constant(2.0)).numpy() == 54


def test_copy_of_a_model_uses_its_own_variables():
    class Model:
        def __init__(self):
            self.w = tf.Variable(1.0)
            self.read = tf.function(self._read)

        def _read(self):
            return self.w

    model = Model()
    model.read()
    twin = copy.deepcopy(model)
    twin.w.assign(2.0)
    assert (model.read().numpy(), twin.read().numpy()) == (1, 2)


def test_graph_stage_shows_the_optimised_graph():
    f = tf.function(lambda x: [tf.cos(x), tf.sin(x) + tf.sin(x)][1])
    text = f.experimental_get_compiler_ir(tf.TensorSpec([2]))(stage="graph")
    assert (text.count("Sin("), text.count("Cos("), text.count("AddV2(")) == (1, 0, 1)


@pytest.mark.parametrize(("level", "shown"), [("", [0, 0]), ("1", [1, 0]), ("3", [1, 1])])
def test_debug_levels(level, shown):
    program = "import keenflow as tf; tf.function(lambda x: -x)(tf.ones([2]))"
    environment = {**os.environ, "KEENFLOW_DEBUG": level}
    log = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    ).stderr
    assert [log.count(text) for text in ("traced <lambda>(float32[2])", "Neg(%0)")] == shown
