"""Measures the convolutional networks, and lays the results out."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks import machine, peak, speed, tables
from benchmarks.convnets.workloads import Convnet, SavedNetwork
from benchmarks.engines import ENGINES, KEENFLOW, ROOT, Engine
from benchmarks.process import EngineProcess
from benchmarks.rows import Row

TEMPLATE = Path(__file__).with_name("template.md")
STEPS = {"convnet-28": Convnet(32, 28, 1), "convnet-48": Convnet(16, 48, 3)}
MODELS = {"convnet-resnet": "ResNet50", "convnet-mobilenet": "MobileNetV2"}
KEYS = [*STEPS, *MODELS]

_BY_NAME = {engine.name: engine for engine in ENGINES}
_OPENVINO = Engine("openvino", "OpenVINO", "openvino", "convnets")
_TRAINERS = [engine for engine in ENGINES if engine.compiler or engine.name == "torch-eager"]
_LOADERS = [KEENFLOW, _BY_NAME["tf-function"], _OPENVINO]


def measure(key, chosen, rounds):
    """One row, in new processes. OpenVINO runs whichever other engines are `chosen`."""
    with ExitStack() as stack:
        if key in STEPS:
            step, engines = STEPS[key], _TRAINERS
            title = f"convnet step, {step.batch}×{step.size}×{step.size}×{step.channels}"
            row = Row(key, title, step, 1.3, compiled=True)
        else:
            folder, engines = stack.enter_context(tempfile.TemporaryDirectory()), _LOADERS
            command = [sys.executable, "-m", "benchmarks.convnets.export", MODELS[key], folder]
            exported = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
            network = SavedNetwork(folder, int(exported.stdout.split()[-1]))
            row = Row(key, f"{MODELS[key]}, batch 1", network, 0.9, compiled=True)
        processes = []
        for engine in engines:
            if engine in chosen or engine is _OPENVINO:
                processes.append(stack.enter_context(EngineProcess(engine)))
                processes[-1].request("load", replace(engine, programs="convnets"))
        return speed.measure_row(row, processes, rounds)


def table(results):
    """Every engine's time per call, and its share of the machine's peak."""
    engines = [x for x in (*ENGINES, _OPENVINO) if any(x in result.timings for result in results)]

    def cell(result, engine):
        if engine not in result.timings:
            return ""
        seconds = result.timings[engine].per_call
        share = result.row.workload.flops / seconds / peak.flops()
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
