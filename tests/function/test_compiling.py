"""When functions are compiled, what shares a compilation, and how compiled code behaves."""

import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keenflow as tf
from keenflow.jit.cpu import runtime
from tests.jit.observing import watching

X = tf.constant([[1.0, 2.0], [3.0, 4.0]])


@pytest.mark.parametrize(
    ("jit_compile", "setting", "interpreted"),
    [(None, "", 2), (False, "1", 2), (True, "", 0), (None, "0", 5), (True, "0", 5)],
)
def test_calls_that_are_interpreted(jit_compile, setting, interpreted, monkeypatch):
    monkeypatch.setenv("KEENFLOW_JIT", setting)
    function = tf.function(tf.square, jit_compile=jit_compile)
    with watching() as seen:
        for _ in range(5):
            assert function(X).numpy().tolist() == [[1, 4], [9, 16]]
    assert seen.numpy_ops == ["Square"] * interpreted


def make_model():
    rng = np.random.default_rng(0)
    weights = [tf.Variable(rng.normal(0, 0.3, shape)) for shape in [(6, 9), (9,), (9, 4), (4,)]]

    def step(x, labels):
        with tf.GradientTape() as tape:
            logits = tf.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.1 * gradient)
        return loss

    return step, weights


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reduce_retracing": True},
        {
            "input_signature": [
                tf.TensorSpec([None, 6], tf.float64),
                tf.TensorSpec([None], tf.int64),
            ]
        },
    ],
    ids=["retraced", "relaxed", "input_signature"],
)
def test_a_step_is_one_native_call_compiled_once_for_all_batch_sizes(options):
    (eager, expected), (step, weights) = make_model(), make_model()
    step = tf.function(step, **options)
    rng = np.random.default_rng(1)
    with watching() as seen:
        for count, batch in enumerate([*range(20, 40), *range(2, 20), 1000]):
            if count == 4:
                seen.numpy_ops.clear()
            x, labels = rng.normal(size=(batch, 6)), rng.integers(0, 4, batch)
            np.testing.assert_allclose(step(x, labels), eager(tf.constant(x), labels), rtol=1e-12)
    assert seen.numpy_ops == []
    assert [len(stages) for stages in seen.compiled] == [1]
    for weight, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(weight, wanted, rtol=1e-10)


def test_a_python_number_that_keeps_changing_is_compiled_once():
    function = tf.function(lambda x, rate, count: x * rate + tf.cast(count, x.dtype))
    with watching() as seen:
        for count in range(2, 30):
            np.testing.assert_array_equal(
                function(X, count / 4, count), X.numpy() * count / 4 + count
            )
    assert len(seen.compiled) == 1


def test_general_code_is_not_used_for_sizes_that_an_op_rejects():
    specs = [tf.TensorSpec([None]), tf.TensorSpec([None])]
    function = tf.function(lambda x, y: tf.reshape(x, [-1, 2])[:, 0] + y, specs)
    for pairs in range(2, 8):
        assert function(tf.ones(2 * pairs), tf.ones(pairs)).numpy().tolist() == [2] * pairs
    assert function(tf.ones(6), tf.ones(1)).numpy().tolist() == [2] * 3
    for sizes in [(7, 3), (8, 3)] * 4:
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(*map(tf.ones, sizes))


def test_a_variable_may_change_its_shape_between_and_within_calls():
    v = tf.Variable([1.0], shape=tf.TensorShape(None))

    @tf.function(jit_compile=True)
    def grow():
        v.assign(tf.concat([v, v * 2], 0))
        return tf.reduce_sum(v), tf.size(v)

    assert [[x.numpy() for x in grow()] for _ in range(5)] == [[3**n, 2**n] for n in range(1, 6)]


@pytest.mark.parametrize(
    ("stage", "text"), [("graph", "Tanh"), ("llvm", "define ptr @keenflow_entry"), ("asm", "ret")]
)
def test_compiler_ir_shows_each_stage(stage, text):
    assert text in tf.function(tf.tanh).experimental_get_compiler_ir(X)(stage=stage)


def test_a_fault_in_the_compiler_warns_and_interprets(monkeypatch):
    monkeypatch.setattr("keenflow.jit.schedule.plan", None)
    with pytest.warns(RuntimeWarning, match="failed to compile"):
        assert tf.function(tf.square, jit_compile=True)(X).numpy().tolist() == [[1, 4], [9, 16]]


def test_compiler_ir_names_the_stages_that_it_has():
    with pytest.raises(ValueError, match=r"'hlo'.*'llvm'"):
        tf.function(tf.tanh).experimental_get_compiler_ir(X)(stage="hlo")


def test_names_never_reach_generated_code():
    def function(x):
        return x + 1

    function.__name__ = 'odd"name\n'
    assert "odd" not in tf.function(function).experimental_get_compiler_ir(X)(stage="llvm")


def test_machine_code_is_freed_with_its_function():
    function = tf.function(lambda x: x * 3, jit_compile=True)
    function(X)
    (trace,) = [function.get_concrete_function(X)]
    library = weakref.ref(trace._function.program.runner.run.__self__[1])
    del function, trace
    gc.collect()
    assert library() is None


def large_product():
    function = tf.function(lambda x: tf.reduce_sum(x @ x), jit_compile=True)
    return lambda scale: function(tf.fill([300, 300], float(scale))).numpy() / 300**3


def test_threads_may_call_one_function_at_once():
    product = large_product()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(product, [1, 2, 4, 8] * 20))
    np.testing.assert_allclose(results, [1, 4, 16, 64] * 20, rtol=1e-5)


def test_a_long_call_lets_other_threads_run():
    function = tf.function(lambda x: x @ x @ x, jit_compile=True)
    x, go, ran = tf.ones([1000, 1000]), threading.Event(), []
    function(x)
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    # The other thread now gets the GIL only if this one gives it up.
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(function(x) is not None and ran for _ in range(50))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_compiled_code_on_its_own_threads():
    product = large_product()
    product(1)
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        right = False
        try:
            right = abs(product(2) - 4) < 1e-4 and len(os.listdir("/proc/self/task")) >= min(
                runtime.thread_count(), 2
            )
        finally:
            os._exit(not right)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("level", "shown", "hidden"),
    [(1, "compiled square", " us"), (2, "ran square", "Square("), (4, "keenflow_entry", "\0")],
)
def test_debug_levels(level, shown, hidden):
    program = "import keenflow as tf; tf.function(lambda x: x * x, jit_compile=True)(tf.ones(3))"
    environment = {**os.environ, "KEENFLOW_DEBUG": str(level)}
    log = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    ).stderr.replace("<lambda>", "square")
    assert shown in log
    assert hidden not in log
