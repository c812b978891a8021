"""Executors and cancellation. No wait may last for ever."""

import os
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

import keenflow as tf
from keenflow.autodiff import recording
from keenflow.core import dlpack, executors, lending
from keenflow.formats import messages
from keenflow.ops import random_streams
from keenflow.runtime import CancellationManager, Context, Executor, monitoring
from keenflow.stateful import random_generator
from tests.core import fakes
from tests.core.fakes import M_SQUARED, PATIENCE, M, own_op, values
from tests.threads import together

Invalid, Cancelled = tf.errors.InvalidArgumentError, tf.errors.CancelledError
SQUARE, TALL = tf.constant(M), tf.ones([3, 2])


@pytest.fixture
def gate():
    with fakes.gate() as gate:
        yield gate


@pytest.fixture
def context():
    with Context(asynchronous=True) as context:
        yield context


def fail():
    return tf.matmul(SQUARE, TALL)


def succeed():
    return tf.matmul(SQUARE, SQUARE)


def rejected():
    return pytest.raises(Invalid, match="MatMul")


def test_ops_are_synchronous_by_default_and_an_error_harms_no_later_one():
    with Context() as context:
        assert not context.executor.is_async
        with rejected():
            fail()
        assert values(succeed()) == M_SQUARED
        context.async_wait()


def test_queued_ops_return_at_once_and_run_in_order(context, gate):
    v = tf.Variable(1.0)
    x = gate.op(x=2.0)
    v.assign_add(v * x)
    v.assign_add(1.0)
    y = v * x
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(values, y)
        assert gate.reached.wait(PATIENCE)
        assert y.dtype is tf.float32
        assert not asked.done()
        gate.open()
        assert asked.result(PATIENCE) == 8


def test_a_threads_executor_is_its_own():
    context = tf.runtime.default_context()

    def on_another_thread():
        with rejected():
            fail()
        return context.executor.is_async

    with context.executor_scope(Executor(asynchronous=True)):
        failed = fail()
        assert together(on_another_thread) == [False]
    assert not context.executor.is_async
    with rejected():
        failed.numpy()
    with rejected():
        context.async_wait()


@pytest.mark.parametrize("ask", [values, repr, lambda x: x.shape])
def test_a_bad_op_is_queued_and_its_output_has_the_error(context, ask):
    failed = fail()
    with rejected():
        ask(failed)


def test_an_error_drops_the_queue_and_is_repeated_but_earlier_results_stay(context, gate):
    v = tf.Variable(1.0)
    earlier = gate.op(x=5.0)
    fail()
    v.assign(2.0)
    dropped = succeed()
    gate.open()
    for repeats in (context.executor.wait, context.executor.wait, succeed, dropped.numpy):
        with rejected():
            repeats()
    assert values(earlier) == 5
    context.executor.clear_error()
    assert values(v) == 1


def test_clearing_revives_the_executor_but_a_failed_output_passes_its_error_on(context):
    failed = fail()
    with rejected():
        context.executor.wait()
    context.executor.clear_error()
    assert values(succeed()) == M_SQUARED
    for use in (failed, failed + 1):
        with rejected():
            use.numpy()


def test_a_context_waits_for_all_executors_and_reports_an_error_once():
    context = Context()
    with context:
        v = tf.Variable(0.0)
    first, second = Executor(asynchronous=True), Executor(asynchronous=True)

    def queue(executor, work):
        with context, context.executor_scope(executor):
            work()

    together(
        lambda: queue(first, fail),
        lambda: queue(second, lambda: [v.assign_add(1.0) for _ in range(200)]),
    )
    with rejected():
        context.async_wait()
    assert values(v) == 200
    context.async_wait()
    first.wait()


@pytest.mark.parametrize("then", ["drains", "fails"])
def test_a_full_queue_blocks_its_caller_until_it_drains_or_fails(gate, then):
    context, executor = Context(), Executor(asynchronous=True, in_flight_limit=2)

    def queue(work):
        with context, context.executor_scope(executor):
            return work()

    queue(lambda: gate.op(x=SQUARE))
    queue(succeed if then == "drains" else fail)
    with ThreadPoolExecutor(1) as pool:
        more = pool.submit(queue, lambda: [succeed(), succeed()])
        with pytest.raises(TimeoutError):
            more.result(0.05)
        gate.open()
        assert isinstance(more.exception(PATIENCE), Invalid) == (then == "fails")


def test_a_queue_has_no_limit_by_default(context, gate):
    x = gate.op(x=0.0)
    for _ in range(2000):
        x += 1
    gate.open()
    assert values(x) == 2000


def test_even_an_exit_in_a_kernel_ends_the_wait(context):
    with own_op("Exits", sys.exit) as op, pytest.raises(tf.errors.UnknownError, match="SystemExit"):
        op(x=1.0).numpy()


def test_a_queued_kernel_can_run_ops_in_its_own_context(context):
    def kernel(x):
        with tf.runtime.running().context as own:
            y = tf.square(x)
            own.async_wait()
        return y

    with own_op("CallsBack", kernel) as op:
        assert values(op(x=3.0)) == 9


def test_an_inner_async_scope_keeps_the_order_of_the_outer(gate):
    v = tf.Variable(1.0)
    with tf.experimental.async_scope():
        v.assign_add(gate.op(x=1.0))
        with tf.experimental.async_scope():
            v.assign_add(v * 9)
            gate.open()
    assert values(v) == 20


def test_ops_before_an_exception_in_an_async_scope_still_run(gate):
    v = tf.Variable(1.0)

    def program():
        with tf.experimental.async_scope():
            v.assign_add(gate.op(x=1.0))
            v.assign_add(1.0)
            threading.Timer(0.02, gate.open).start()
            raise KeyError

    with pytest.raises(KeyError):
        program()
    assert values(v) == 3


def lonely_collective():
    group = {"group_size": 2, "group_key": 1, "instance_key": 1, "timeout_seconds": PATIENCE}
    return tf.raw_ops.CollectiveReduceV2(
        input=1.0, ordering_token=[], merge_op="Add", final_op="Id", **group
    )


def test_an_exception_in_an_async_scope_frees_a_collective_whose_peer_never_came():
    outputs = []

    def program():
        with Context(cpu_count=2) as context, tf.experimental.async_scope(), context.step():
            outputs.append(lonely_collective())
            raise KeyError

    with pytest.raises(KeyError):
        program()
    with pytest.raises(Cancelled):
        outputs[0].numpy()


# Cancellation


def test_cancelling_calls_each_registered_callback_once():
    manager = CancellationManager()
    kept, withdrawn, late = mock.Mock(), mock.Mock(), mock.Mock()
    assert manager.register(kept)
    assert manager.register(withdrawn)
    assert manager.deregister(withdrawn)
    manager.cancel()
    assert manager.is_cancelled
    assert not manager.register(late)
    manager.cancel()
    assert [x.call_count for x in (kept, withdrawn, late)] == [1, 0, 0]


def test_a_callback_that_raises_does_not_stop_the_others():
    manager, later = CancellationManager(), mock.Mock()
    manager.register(mock.Mock(side_effect=KeyError))
    manager.register(later)
    with pytest.raises(KeyError):
        manager.cancel()
    assert later.call_count == 1


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_cancelling_fails_a_blocked_function(gate, asynchronous, jit_compile):
    function = tf.function(lambda x: gate.op(x=x * 2) + 1, jit_compile=jit_compile)
    manager = CancellationManager()

    def call():
        with Context(asynchronous=asynchronous), manager.scope(), pytest.raises(Cancelled):
            function(SQUARE).numpy()

    together(call, lambda: gate.reached.wait(PATIENCE) and manager.cancel())


def test_cancelling_fails_a_function_that_has_not_started(context, gate):
    v = tf.Variable(1.0)
    function, manager = tf.function(lambda: v.assign_add(1.0) * 1), CancellationManager()
    function.get_concrete_function()
    gate.op(x=1.0)
    with manager.scope():
        y = function()
    manager.cancel()
    gate.open()
    with pytest.raises(Cancelled):
        y.numpy()
    context.executor.clear_error()
    assert values(v) == 1


def test_a_built_op_heeds_its_manager():
    manager = CancellationManager()
    op = Context().op("Neg").add_input(1).set_cancellation(manager)
    assert values(op.execute()[0]) == -1
    manager.cancel()
    with pytest.raises(Cancelled):
        op.execute()


# Ctrl-C and fork


@contextmanager
def interrupted():
    """Presses Ctrl-C over and over. The press that counts finds the block asleep in an executor."""
    own, done, places = threading.get_ident(), threading.Event(), [None]

    def press():
        while not done.wait(0.01):
            signal.pthread_kill(own, signal.SIGINT)

    def hear(number, frame):
        if frame.f_code is threading.Condition.wait.__code__ and not done.is_set():
            places.append((frame, frame.f_lasti))
            if places[-1] == places[-2] and frame.f_back.f_back.f_globals is vars(executors):
                done.set()
                raise KeyboardInterrupt

    previous, presser = signal.signal(signal.SIGINT, hear), threading.Thread(target=press)
    presser.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        done.set()
        presser.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("wait", [lambda context, y: y.numpy(), lambda c, y: c.async_wait()])
def test_ctrl_c_ends_a_wait_and_harms_no_op(context, gate, wait):
    y = gate.op(x=1.0) + 1
    with interrupted():
        wait(context, y)
    gate.open()
    assert values(y + 1) == 3


@pytest.mark.parametrize("wait", [values, id], ids=["inside", "on leaving"])
def test_ctrl_c_cancels_the_ops_of_an_async_scope(gate, wait):
    with interrupted(), tf.experimental.async_scope():
        y = gate.op(x=1.0) + 1
        wait(y)
    with pytest.raises(Cancelled):
        y.numpy()
    assert values(succeed()) == M_SQUARED


def test_ctrl_c_while_the_worker_starts_runs_no_op_twice(context):
    start, started = threading.Thread.start, []

    def start_and_interrupt(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    with (
        mock.patch("threading.Thread.start", start_and_interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        succeed()
    v = tf.Variable(0.0)
    for _ in range(500):
        v.assign_add(1.0)
    started[0].join(PATIENCE)
    assert values(v) == 500


def in_a_child(check):
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


forks = pytest.mark.filterwarnings("ignore:.*fork")


@forks
def test_a_forked_child_aborts_what_was_queued_and_runs_new_ops(context, gate):
    y = gate.op(x=1.0) + 1
    assert gate.reached.wait(PATIENCE)

    def check():
        for wait in (y.numpy, context.async_wait):
            with pytest.raises(tf.errors.AbortedError):
                wait()
        assert values(succeed()) == M_SQUARED

    in_a_child(check)
    gate.open()
    assert values(y) == 2


@forks
def test_a_variable_that_was_being_written_at_a_fork_fails_in_the_child_until_assigned():
    written, idle = tf.Variable(1.0), tf.Variable(2.0)
    written.assign_add(1.0)

    def check():
        with pytest.raises(tf.errors.FailedPreconditionError, match="forked"):
            written.numpy()
        assert values(written.assign(idle)) == 2

    with ThreadPoolExecutor(1) as updater:
        updater.submit(written._storage.lock.acquire).result()
        in_a_child(check)
        updater.submit(written._storage.lock.release).result()
    assert values(written) == 2


@forks
def test_a_forked_child_is_free_of_the_locks_that_another_thread_held():
    context, x = Context(), tf.constant([1.0, 2.0])
    cell = monitoring.Counter("/tests/forks", "").get_cell()
    locks = [context._lock, context._library._lock, context._devices._lock]
    locks += [context.executor._changed, lending._lock, dlpack._consuming, cell._lock]
    locks += [recording._membership, random_streams._lock, messages._lock, random_generator._lock]
    held, done = threading.Event(), threading.Event()

    def hold():
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            held.set()
            done.wait(2 * PATIENCE)

    def check():
        context.async_wait()
        cell.increase_by(1)
        assert not context.has_function("absent")
        assert values(dlpack.from_dlpack(x)) == [1, 2]
        with tf.GradientTape() as tape:
            tape.watch(three := tf.constant(3.0))
            assert tape.gradient(three * three, three) == 6
        assert tf.random.uniform([], seed=1) < 1
        assert messages.Table("forked", {"Bare": ""}).Bare().ByteSize() == 0
        assert tf.random.get_global_generator().uniform([]) < 1

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        try:
            assert held.wait(PATIENCE)
            in_a_child(check)
        finally:
            done.set()


def test_the_queue_is_finished_at_exit_up_to_an_op_that_waits_for_another(tmp_path):
    program = """if True:
        import os, sys, time, keenflow as tf
        with tf.runtime.Context(asynchronous=True) as context:
            context.executor.submit(lambda: (time.sleep(0.5), os.mkdir(sys.argv[1])))
            tf.raw_ops.CollectiveReduceV2(
                input=1.0, group_size=2, group_key=1, instance_key=1, ordering_token=[],
                merge_op="Add", final_op="Id")
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "done"], check=True, timeout=60)
    assert (tmp_path / "done").is_dir()
