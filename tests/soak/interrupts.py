"""Ctrl-C in work that would never end: python -m tests.soak.interrupts SECONDS

Each case must raise KeyboardInterrupt within that time of a real signal, and leave keenflow usable.
"""

import functools
import os
import signal
import sys
import time

import keenflow as tf
from tests.soak import isolation

_KEYS = {"group_size": 2, "group_key": 1, "instance_key": 1, "timeout_seconds": 600}
_SECONDS_BEFORE = 0.3


def _endless(body, start):
    @tf.function(jit_compile=True, autograph=False)
    def loop(goes_on):
        return tf.while_loop(lambda x: goes_on, lambda x: [body(x)], [start])

    loop(tf.constant(False))
    return functools.partial(loop, tf.constant(True))


def scalar_loop():
    return _endless(tf.sin, tf.ones([]))


def loop_of_large_products():
    return _endless(lambda x: tf.tanh(x @ x), tf.ones([1024, 1024]))


def loop_with_long_turns():
    def turn(x):
        return functools.reduce(lambda x, _: tf.tanh(x @ x), range(200), x)

    return _endless(turn, tf.ones([1024, 1024]))


def loop_in_a_loop_that_writes():
    turns = tf.Variable(0.0)
    inner = lambda x: tf.while_loop(lambda y: y > -2, lambda y: [tf.sin(y)], [x])[0]  # noqa: E731
    return _endless(lambda x: inner(x) + turns.assign_add(1), tf.ones([]))


def _reduce(x):
    return tf.raw_ops.CollectiveReduceV2(
        input=x, merge_op="Add", final_op="Id", ordering_token=[], **_KEYS
    )


def eager_collective():
    return lambda: _reduce(tf.ones([3]))


def collective_in_a_function():
    return functools.partial(tf.function(_reduce).get_concrete_function(tf.ones([3])), tf.ones([3]))


def collective_in_a_replica():
    with tf.runtime.Context(cpu_count=2) as context:
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    replica = tf.distribute.get_replica_context

    def run():
        with context:
            strategy.run(lambda: replica().replica_id_in_sync_group or _reduce(tf.ones([3])))

    return run


CASES = [scalar_loop, loop_of_large_products, loop_with_long_turns, loop_in_a_loop_that_writes]
CASES += [eager_collective, collective_in_a_function, collective_in_a_replica]


def _fault_of(most_seconds, report, case):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    work, due = case(), time.monotonic() + _SECONDS_BEFORE
    # From another process, as a terminal's is: a thread of this one would need the GIL.
    if not os.fork():
        time.sleep(_SECONDS_BEFORE)
        os.kill(os.getppid(), signal.SIGINT)
        os._exit(0)
    try:
        work()
    except KeyboardInterrupt:
        took = time.monotonic() - due
        os.write(report, f"{case.__name__}: {took * 1000:.0f} ms\n".encode())
        assert tf.function(tf.square, jit_compile=True)(3.0) == 9
        return f"it took {took:.2f} s" if took > most_seconds else None
    return "it ended by itself"


def main(most_seconds):
    fault_of = functools.partial(_fault_of, float(most_seconds), os.dup(1))
    return bool(isolation.report({x.__name__: lambda x=x: [(x, fault_of)] for x in CASES}))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
