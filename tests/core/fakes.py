"""Devices and ops that show what the runtime does with them."""

import threading
from collections import Counter
from contextlib import contextmanager

import numpy as np

from keenflow import runtime

TASK = "/job:localhost/replica:0/task:0/device:"
CPU0, CPU1, BOX, CUSTOM0, CUSTOM1 = (
    TASK + name for name in ("CPU:0", "CPU:1", "BOX:0", "CUSTOM:0", "CUSTOM:1")
)
M = [[1.0, 2.0], [3.0, 4.0]]
M_SQUARED = [[7.0, 10.0], [15.0, 22.0]]
# Only a test that has failed waits this long.
PATIENCE = 60


def values(tensor):
    return np.asarray(tensor).tolist()


class Box:
    """A buffer that is not an array, so that no code can mistake it for one."""

    def __init__(self, array):
        self.content = array


class BoxDevice(runtime.Device):
    """A physical device. `counts` has its copies "in" and "out", and the names that it ran."""

    def __init__(self, name=BOX, *, lacks=(), compiles=False):
        super().__init__(name, memory_bytes=1024)
        self.counts = Counter()
        self._lacks, self._compiles = lacks, compiles

    def from_host(self, array, dtype):
        self.counts["in"] += 1
        return Box(array)

    def to_host(self, buffer):
        self.counts["out"] += 1
        return buffer.content

    def shape(self, buffer):
        return buffer.content.shape

    def execute(self, kernel, buffers):
        self.counts[kernel.name] += 1
        return [Box(y) for y in kernel.run_on_host([x.content for x in buffers])]

    def supports(self, kernel):
        return kernel.name not in self._lacks

    def compile(self, kernel):
        self.counts["compile"] += 1
        return self.execute if self._compiles else None

    def close(self):
        self.counts["close"] += 1
        super().close()


class Gate:
    """`op(x=...)` gives its input once the gate is open. It fails if it is cancelled first."""

    def __init__(self):
        self.reached = threading.Event()
        self._opened = threading.Event()

    def open(self):
        self._opened.set()

    def kernel(self, x):
        manager = runtime.running().cancellation or runtime.CancellationManager()
        with manager.on_cancel(self.open):
            self.reached.set()
            assert self._opened.wait(PATIENCE), "nothing opened the gate"
        manager.check()
        return x


@contextmanager
def own_op(name, kernel, inputs="x: float32", outputs="y: float32", **options):
    function = runtime.register_op(name, kernel, inputs=inputs, outputs=outputs, **options)
    try:
        yield function
    finally:
        runtime.unregister_op(name)


@contextmanager
def gate():
    closed = Gate()
    with own_op("Gate", closed.kernel, shape=lambda x: x, stateful=True) as closed.op:
        try:
            yield closed
        finally:
            closed.open()
