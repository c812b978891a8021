"""Times one row in every engine that runs it."""

import statistics
from dataclasses import dataclass

from benchmarks import agreement
from benchmarks.engines import KEENFLOW, Engine
from benchmarks.rows import Row


@dataclass(frozen=True)
class Timing:
    per_call: float
    first_call: float
    first_three_calls: float


@dataclass(frozen=True)
class RowResult:
    row: Row
    timings: dict[Engine, Timing]
    largest_difference: float

    @property
    def own(self):
        return next((x for engine, x in self.timings.items() if engine.name == KEENFLOW.name), None)

    @property
    def fastest_peer(self):
        peers = [engine for engine in self.timings if engine.name != KEENFLOW.name]
        return min(peers, key=lambda engine: self.timings[engine].per_call, default=None)

    @property
    def speedup(self):
        """How many times as fast as its fastest peer keenflow is; None if either did not run."""
        if self.own is None or self.fastest_peer is None:
            return None
        return self.timings[self.fastest_peer].per_call / self.own.per_call


def measure_row(row, processes, rounds):
    first_calls, arrays = {}, {}
    for process in processes:
        engine = process.engine
        first_calls[engine], arrays[engine.name] = process.request(
            "start", row.workload, engine.compiler_for(row)
        )
    difference = agreement.largest_difference(row, arrays)

    # The engines take turns, so that a slow spell of the machine falls on all of them.
    samples = {engine: [] for engine in first_calls}
    for _ in range(rounds):
        for process in processes:
            samples[process.engine] += process.request("time_round")

    timings = {
        engine: Timing(statistics.median(samples[engine]), seconds[0], sum(seconds[:3]))
        for engine, seconds in first_calls.items()
    }
    return RowResult(row, timings, difference)
