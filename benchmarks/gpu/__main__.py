"""Time the same work on a GPU. A full run writes the figures of docs/gpu.md."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

from benchmarks import speed, tables
from benchmarks.agreement import DisagreementError
from benchmarks.commands import names_matching, show_progress, write_speed
from benchmarks.engines import ROOT
from benchmarks.gpu.engines import CUPY, KEENFLOW, TRAINERS
from benchmarks.gpu.rows import ROWS
from benchmarks.process import EngineError, EngineProcess

_METHOD = """\
`make bench-gpu` writes this section. Card: {card}.

All engines compute in full float32, take turns, and have their results compared. An eager op is set
against CuPy alone. `torch.compile` uses CUDA graphs.

{table}"""


def measure(keys, peers, rounds):
    results, processes = [], {}
    with ExitStack() as stack:
        for module, row in map(ROWS.get, keys):
            engines = [KEENFLOW, *(peers if row.compiled else [CUPY])]
            for engine in engines:
                if engine not in processes:
                    processes[engine] = stack.enter_context(EngineProcess(engine))
                programs = engine.programs if module == KEENFLOW.programs else module
                processes[engine].request("load", replace(engine, programs=programs))
            chosen = [processes[engine] for engine in engines]
            results.append(show_progress(speed.measure_row(row, chosen, rounds)))
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    names = [engine.name for engine in TRAINERS]
    for option, choices in (("--only", list(ROWS)), ("--peers", names)):
        described = f"those whose names contain one of these words: {', '.join(choices)}"
        parser.add_argument(option, type=names_matching(choices), default=choices, help=described)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each engine gets per row")
    arguments = parser.parse_args()
    peers = [engine for engine in TRAINERS if engine.name in arguments.peers]
    table = tables.targets(measure(arguments.only, peers, arguments.rounds))
    print(table)
    if arguments.only == list(ROWS) and arguments.peers == names:
        command = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        card = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        write_speed(ROOT / "docs" / "gpu.md", _METHOD.format(card=card, table=table))


if __name__ == "__main__":
    try:
        main()
    except (DisagreementError, EngineError) as error:
        sys.exit(str(error))
