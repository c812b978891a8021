"""The first calls of an exported image network, with `tf` passed in."""

import statistics
import time
from dataclasses import dataclass

from benchmarks.workloads import normal

CALLS = 16
# A call is at full speed if it takes at most this many times the median of the last half.
SLACK = 1.5


@dataclass(frozen=True)
class Start:
    load: float
    to_full_speed: float
    per_call: float


@dataclass(frozen=True)
class FirstCalls:
    folder: str

    def measure(self, tf):
        started = time.perf_counter()
        model = tf.saved_model.load(self.folder)
        load = time.perf_counter() - started
        image, seconds, results = tf.constant(normal(1, (1, 224, 224, 3))), [], {}
        for call in range(1, CALLS + 1):
            started = time.perf_counter()
            results[f"result of call {call}"] = model.serve(image).numpy()
            seconds.append(time.perf_counter() - started)
        steady = statistics.median(seconds[CALLS // 2 :])
        slow = max(n + 1 for n in range(CALLS // 2) if not n or seconds[n] > SLACK * steady)
        return Start(load, sum(seconds[:slow]), steady), results
