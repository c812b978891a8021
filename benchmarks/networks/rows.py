"""Measures the whole networks, and lays the results out."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks import machine, peak, speed, tables
from benchmarks.engines import ENGINES, KEENFLOW, ROOT, Engine
from benchmarks.networks.workloads import (
    Convnet,
    Lstm,
    NormalizedRows,
    SavedNetwork,
    TransformerBlock,
)
from benchmarks.process import EngineProcess
from benchmarks.rows import Row

TEMPLATE = Path(__file__).with_name("template.md")
# For each row: the module of its programs, its title, its work and its target.
STEPS = {
    "network-lstm": ("recurrent", "LSTM step, 100 turns of 16×64", Lstm(100, 16, 64), 2),
    "network-lstm-odd": ("recurrent", "LSTM step, 70 turns of 10×50", Lstm(70, 10, 50), 2),
    "network-convnet-28": ("convnets", "convnet step, 32×28×28×1", Convnet(32, 28, 1), 1.3),
    "network-convnet-48": ("convnets", "convnet step, 16×48×48×3", Convnet(16, 48, 3), 1.3),
    "network-transformer": (
        "attention",
        "transformer step, 8×128×128, 4 heads",
        TransformerBlock(8, 128, 128, 4),
        1.3,
    ),
    "network-norm": (
        "attention",
        "layer norm, GELU and sum, 4096×1024",
        NormalizedRows(4096, 1024),
        1.5,
    ),
}
MODELS = {"network-resnet": "ResNet50", "network-mobilenet": "MobileNetV2"}
KEYS = [*STEPS, *MODELS]

_BY_NAME = {engine.name: engine for engine in ENGINES}
_OPENVINO = Engine("openvino", "OpenVINO", "openvino", "convnets")
_TRAINERS = [engine for engine in ENGINES if engine.compiler or engine.name == "torch-eager"]
_LOADERS = [KEENFLOW, _BY_NAME["tf-function"], _OPENVINO]


def measure(key, chosen, rounds):
    """One row, in new processes. OpenVINO runs whichever other engines are `chosen`."""
    with ExitStack() as stack:
        if key in STEPS:
            (programs, *described), engines = STEPS[key], _TRAINERS
            row = Row(key, *described, compiled=True)
        else:
            programs, engines = "convnets", _LOADERS
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            command = [sys.executable, "-m", "benchmarks.networks.export", MODELS[key], folder]
            exported = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
            network = SavedNetwork(folder, int(exported.stdout.split()[-1]))
            row = Row(key, f"{MODELS[key]}, batch 1", network, 0.9, compiled=True)
        processes = []
        for engine in engines:
            if engine in chosen or engine is _OPENVINO:
                processes.append(stack.enter_context(EngineProcess(engine)))
                processes[-1].request("load", replace(engine, programs=programs))
        return speed.measure_row(row, processes, rounds)


def _least_seconds(workload):
    if isinstance(workload, NormalizedRows):
        return workload.bytes_read / peak.bandwidth(workload.bytes_read)
    return workload.flops / peak.flops()


def table(results):
    """Every engine's time per call, and its share of the machine's peak."""
    engines = [x for x in (*ENGINES, _OPENVINO) if any(x in result.timings for result in results)]

    def cell(result, engine):
        if engine not in result.timings:
            return ""
        seconds = result.timings[engine].per_call
        share = _least_seconds(result.row.workload) / seconds
        return f"{tables.duration(seconds)} ({share:.0%})"

    lines = [[result.row.title, *(cell(result, x) for x in engines)] for result in results]
    return tables.table(["work", *(engine.title for engine in engines)], lines)


def write(page, results):
    text = TEMPLATE.read_text(encoding="utf-8").format(
        hardware=machine.describe(),
        peak=peak.flops() / 1e9,
        targets=tables.targets(results),
        times=table(results),
        first_calls=tables.first_calls(results),
    )
    page.write_text(text, encoding="utf-8")
