"""Real Dask clusters on the loopback address, and what the tests ask of them."""

import os
import signal
import threading
import time
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster

import keenflow as tf

W0, W1, W2 = TASKS = [f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in range(3)]
# Only a hang takes this long.
LIMIT = 120


@contextmanager
def started(workers, **options):
    """A client. Dask's defaults would listen on every interface."""
    with (
        # Else a worker that is slow to restart, or is killed again, is closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard, the scheduler still serves its health page, on a fixed port.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=50,
            **options,
        ) as cluster,
        Client(cluster, timeout=LIMIT, set_as_default=False) as client,
    ):
        yield client


def on(device, value):
    with tf.device(device):
        return tf.constant(value)


def variable_on(device, value):
    with tf.device(device):
        return tf.Variable(value)


def eventually(condition):
    deadline = time.monotonic() + LIMIT
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def sessions(client):
    """How many each worker serves. One ends some time after its context is closed."""
    return client.run(lambda: sum(x.name == "keenflow-session" for x in threading.enumerate()))


def process_of(client, address):
    return client.run(os.getpid, workers=[address])[address]


@contextmanager
def killing(client, address):
    """Gives what kills a worker. The block ends once its nanny has started another."""
    process, before = process_of(client, address), client.nthreads().keys()
    killed = threading.Event()
    try:
        yield lambda: (killed.set(), os.kill(process, signal.SIGKILL))
    finally:
        if killed.is_set():
            eventually(
                lambda: len(now := client.nthreads().keys()) == len(before) and now != before
            )
