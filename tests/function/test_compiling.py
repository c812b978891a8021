"""When functions are compiled, what shares a compilation, and how compiled code behaves."""

import contextlib
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.op import REGISTRY
from keenflow.function import concrete
from keenflow.jit.cpu import runtime
from tests.jit import programs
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


SPECS = [tf.TensorSpec([None, programs.WIDTH], tf.float64), tf.TensorSpec([None], tf.int32)]


def batches(*sizes):
    rng = np.random.default_rng(1)
    for size in sizes:
        labels = rng.integers(0, programs.CLASSES, size, np.int32)
        yield tf.constant(rng.normal(size=(size, programs.WIDTH))), tf.constant(labels)


@pytest.mark.parametrize("make", programs.PROGRAMS)
@pytest.mark.parametrize(
    "options",
    [{}, {"reduce_retracing": True}, {"input_signature": SPECS}],
    ids=["retraced", "relaxed", "input_signature"],
)
def test_a_step_is_one_native_call_compiled_once_for_all_batch_sizes(make, options):
    (eager, expected), (step, weights) = make(), make()
    step = tf.function(step, **options)
    with watching() as seen:
        # Among these are the layers' widths, and sizes whose reciprocal is one of the rates.
        for count, batch in enumerate(batches(*range(18, 24), *range(3, 17), 1000)):
            if count == 4:
                seen.numpy_ops.clear()
            np.testing.assert_allclose(step(*batch), eager(*batch), rtol=1e-9)
    assert seen.numpy_ops == []
    assert [len(stages) for stages in seen.compiled] == [1]
    for weight, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(weight, wanted, rtol=1e-6, atol=1e-10)


def test_a_step_with_dropout_is_one_native_call_and_matches_the_interpreter(monkeypatch):
    losses = []
    for setting in "01":
        monkeypatch.setenv("KEENFLOW_JIT", setting)
        step = tf.function(programs.classifier(programs.sgd, programs.dropout)[0], SPECS)
        with watching() as seen:
            losses.append([step(*batch) for batch in batches(*range(2, 12))])
    np.testing.assert_allclose(*losses, rtol=1e-9)
    assert [[stage.plan is None for stage in stages] for stages in seen.compiled] == [[False]]


def test_traces_share_code_only_if_a_numpy_ops_attributes_agree(monkeypatch):
    monkeypatch.setattr(REGISTRY["Squeeze"], "lower", None)
    function = tf.function(lambda x, axis: tf.squeeze(x, axis) + X[0], jit_compile=True)
    x = tf.reshape(X[1], [1, 2, 1])
    assert function(x, 0).numpy().tolist() == [[4, 5], [5, 6]]
    assert function(x, 2).numpy().tolist() == [[4, 6]]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_python_number_that_keeps_changing_is_compiled_once(sign):
    function = tf.function(lambda x, rate, count: x * rate + tf.cast(count, x.dtype))
    with watching() as seen:
        for count in range(2 * sign, 30 * sign, sign):
            np.testing.assert_array_equal(
                function(X, count / 4, count), X.numpy() * count / 4 + count
            )
    assert len(seen.compiled) == 1


def test_an_integer_that_changes_sign_keeps_its_meaning():
    function = tf.function(lambda x, k: (x[k:], x[::k], x // k), jit_compile=True)
    x = np.arange(20, dtype=np.int32)
    for k in [-2, -3, -4, -25, 5, 6, -7, 30, -1, 1]:
        for result, wanted in zip(function(x, k), (x[k:], x[::k], x // k), strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)


def test_more_shapes_than_guards_do_not_mean_a_new_guard_for_each_call():
    function = tf.function(tf.square)
    with mock.patch.object(concrete, "make_guard", wraps=concrete.make_guard) as make_guard:
        for size in [*range(2 * concrete.GUARDS_KEPT)] * 100:
            assert function(tf.fill([size], 3)).numpy().tolist() == [9] * size
    assert make_guard.call_count < 200


@tf.function
def doubled(x):
    return x * 2


def test_a_function_can_be_pickled_for_another_process():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    wrapped = tf.function(tf.square, [tf.TensorSpec([None, 2])], jit_compile=True)
    wrapped(X)
    twin = pickle.loads(pickle.dumps(wrapped))
    assert twin.input_signature == wrapped.input_signature
    assert twin(X).numpy().tolist() == [[1, 4], [9, 16]]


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
@pytest.mark.parametrize("setting", ["0", "1"])
def test_compiler_ir_shows_each_stage(stage, text, setting, monkeypatch):
    monkeypatch.setenv("KEENFLOW_JIT", setting)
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


def holds_in_a_forked_child(condition):
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        right = False
        try:
            right = condition()
        finally:
            os._exit(not right)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_compiled_code_on_its_own_threads():
    product, threads = large_product(), min(runtime.thread_count(), 2)
    product(1)
    assert holds_in_a_forked_child(
        lambda: abs(product(2) - 4) < 1e-4 and len(os.listdir("/proc/self/task")) >= threads
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("rule", ["shape", "lower"], ids=["traces", "compiles"])
def test_a_child_may_be_forked_while_another_thread(rule, monkeypatch):
    inside, forked = threading.Event(), threading.Event()
    original = getattr(REGISTRY["Square"], rule)

    def paused(*arguments):
        if not inside.is_set():
            inside.set()
            forked.wait()
        return original(*arguments)

    monkeypatch.setattr(REGISTRY["Square"], rule, paused)
    function = tf.function(tf.square, jit_compile=True)
    other = threading.Thread(target=function, args=[X])
    other.start()
    try:
        assert inside.wait(60)
        assert holds_in_a_forked_child(lambda: function(X).numpy()[1, 1] == 16)
    finally:
        forked.set()
        other.join()


def test_an_interrupt_at_any_point_leaves_no_variable_locked_or_half_updated():
    variables = [tf.Variable(0), tf.Variable(0)]
    step = tf.function(lambda: [v.assign_add(1) for v in variables], jit_compile=True)
    step(), step()

    def interrupt(frame, event, argument):
        # Python looks for signals on entering a function and after each call.
        if event != "c_call" and next(countdown, None) is None:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as other:
        for events in itertools.count():
            countdown, finished = iter(range(events)), False
            with contextlib.suppress(KeyboardInterrupt):
                sys.setprofile(interrupt)
                finished = bool(step())
                sys.setprofile(None)
            for lock in [variable._storage.lock for variable in variables]:
                assert other.submit(lock.acquire, False).result()
                other.submit(lock.release).result()
            assert variables[0].numpy() == variables[1].numpy()
            if finished:
                break


def test_a_signal_handler_at_any_point_may_read_the_variables_being_updated():
    variables = [tf.Variable(0), tf.Variable(0)]
    step = tf.function(lambda: [v.assign_add(1) for v in variables], jit_compile=True)
    step(), step()
    seen = []

    def handler(frame, event, argument):
        snapshots = [v.read_value() for v in variables]
        seen.append((snapshots, list(map(int, snapshots))))

    sys.setprofile(handler)
    try:
        step()
    finally:
        sys.setprofile(None)
    assert {tuple(values) for _, values in seen} == {(2, 2), (3, 3)}
    assert all(list(map(int, snapshots)) == values for snapshots, values in seen)


@pytest.mark.parametrize("write", [lambda v: v.assign(v), lambda v: v.assign_add(0)])
def test_a_signal_handler_never_overwrites_the_update_that_it_interrupted(write):
    variable, refusals = tf.Variable(0), []
    step = tf.function(lambda: variable.assign_add(1), jit_compile=True)
    step(), step()

    def handler(frame, event, argument):
        try:
            write(variable)
        except tf.errors.FailedPreconditionError as error:
            refusals.append(error)

    sys.setprofile(handler)
    try:
        step()
    finally:
        sys.setprofile(None)
    assert variable == 3 and refusals


def chain(x, link=lambda x: x @ x):
    for _ in range(40):
        x = link(x)
    return x / 4


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        (chain, [200]),
        (chain, [200, 201, 202, 203]),
        (lambda x: tf.while_loop(lambda x: x[0, 0] > 0.5, lambda x: [chain(x)], [x])[0], [200]),
        (lambda x: tf.cond(x[0, 0] > 0, lambda: chain(x), lambda: x), [200]),
        (lambda x: chain(x, lambda x: tf.cond(x[0, 0] > 0, lambda: x @ x, lambda: x)), [200]),
    ],
    ids=["unrolled", "varying sizes", "one long turn", "in a branch", "many branches"],
)
def test_a_long_call_can_be_stopped_between_its_kernels(body, sizes, monkeypatch):
    monkeypatch.setattr("keenflow.jit.cpu.pauses._CYCLES_BETWEEN_PAUSES", 10**6)
    monkeypatch.setattr("keenflow.jit.cpu.launch._CYCLES_BETWEEN_POLLS", 10**6)
    total, polls = tf.Variable(0.0), []
    spec = tf.TensorSpec([None, None])
    step = tf.function(lambda x: total.assign_add(body(x)[0, 0]), [spec], jit_compile=True)
    # The last is too short to leave the GIL, and so must not pause.
    for size in [*sizes, 3]:
        step(tf.eye(size))

    def second_poll_raises():
        polls.append(None)
        if len(polls) == 2:
            raise KeyboardInterrupt
        return real()

    real = runtime.running
    monkeypatch.setattr(runtime, "running", second_poll_raises)
    with pytest.raises(KeyboardInterrupt):
        step(tf.eye(sizes[-1]))
    assert total == (len(sizes) + 1) / 4


@pytest.mark.parametrize("warm", [(), (3, 4, 5)], ids=["fixed", "varying"])
def test_a_result_too_large_for_memory_is_an_error_that_changes_nothing(warm):
    calls = tf.Variable(0)

    @tf.function(jit_compile=True)
    def square(size):
        ones = tf.ones([size, size])
        total = tf.reduce_sum(ones @ ones)
        calls.assign_add(1)
        return total

    assert [square(size).numpy() for size in warm] == [size**3 for size in warm]
    # The arena is refused; is never asked for; would overflow 64 bits.
    for size in (2**19, 2**25, 2**31 - 1):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            square(size)
    assert calls.numpy() == len(warm)


def test_running_out_of_memory_for_a_copy_is_not_a_raw_error(monkeypatch):
    monkeypatch.setattr("keenflow.core.resources.aligned_empty", mock.Mock(side_effect=MemoryError))
    variable = tf.Variable(1)
    assert tf.function(variable.assign_add, jit_compile=True)(2).numpy() == 3


def large_convolution():
    image, kernel = tf.ones([1, 28, 28, 256]), tf.fill([3, 3, 256, 256], 1 / 2304)
    convolve = tf.function(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"), jit_compile=True)
    return lambda scale: float(convolve(image * scale**2)[0, 1, 1, 0])


@pytest.mark.parametrize("make", [large_product, large_convolution])
def test_a_thread_with_a_small_stack_can_run_large_products(make):
    product = make()
    product(1)
    usual = threading.stack_size(256 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(product, 2).result() == pytest.approx(4, 1e-5)
    finally:
        threading.stack_size(usual)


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
