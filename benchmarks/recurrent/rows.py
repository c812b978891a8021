"""Measures the recurrent network, and lays the results out."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks import machine, peak, speed, tables
from benchmarks.convnets.rows import table
from benchmarks.process import EngineProcess
from benchmarks.recurrent.workloads import Lstm
from benchmarks.rows import Row

TEMPLATE = Path(__file__).with_name("template.md")
STEPS = {"lstm-64": Lstm(100, 16, 64), "lstm-50": Lstm(70, 10, 50)}
KEYS = list(STEPS)


def measure(key, chosen, rounds):
    """One row, in new processes."""
    step = STEPS[key]
    title = f"LSTM step, {step.steps} turns, batch {step.batch}, {step.units} units"
    with ExitStack() as stack:
        processes = []
        for engine in chosen:
            if engine.compiler or engine.name == "torch-eager":
                processes.append(stack.enter_context(EngineProcess(engine)))
                processes[-1].request("load", replace(engine, programs="recurrent"))
        return speed.measure_row(Row(key, title, step, 2.0, compiled=True), processes, rounds)


def write(page, results):
    text = TEMPLATE.read_text(encoding="utf-8").format(
        hardware=machine.describe(),
        peak=peak.flops() / 1e9,
        targets=tables.targets(results),
        times=table(results),
        first_calls=tables.first_calls(results),
    )
    page.write_text(text, encoding="utf-8")
