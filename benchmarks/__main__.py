"""Time the same work in keenflow and its peers. A full run writes the docs' figures."""

import argparse
import sys
from contextlib import ExitStack

from benchmarks import footprint, speed, tables
from benchmarks.agreement import DisagreementError
from benchmarks.capi import rows as capi
from benchmarks.commands import names_matching, show_progress, write_speed
from benchmarks.compiling import report as compiling_report
from benchmarks.compiling import rows as compiling
from benchmarks.distributed import report as distributed_report
from benchmarks.distributed.rows import ROWS as DISTRIBUTED_ROWS
from benchmarks.engines import ENGINES, KEENFLOW, ROOT, TENSORFLOW
from benchmarks.fitting import rows as fitting
from benchmarks.models import report as models_report
from benchmarks.models import rows as models
from benchmarks.networks import rows as networks
from benchmarks.process import EngineError, EngineProcess
from benchmarks.rows import LARGE_OP_ROWS, ROWS

ROW_KEYS = [
    *(row.key for row in ROWS),
    "startup",
    "memory",
    models.KEY,
    *networks.KEYS,
    *compiling.ROWS,
    *DISTRIBUTED_ROWS,
    capi.KEY,
    fitting.KEY,
]
ENGINE_NAMES = [engine.name for engine in ENGINES]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, noun, names in (
        ("--only", "rows", ROW_KEYS),
        ("--engines", "engines", ENGINE_NAMES),
    ):
        parser.add_argument(
            option,
            type=names_matching(names),
            default=names,
            metavar="WORD,...",
            help=f"run the {noun} whose names contain one of these words: {', '.join(names)}",
        )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each engine gets per row")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def measure_rows(rows, engines, rounds):
    """Return a result for each row that one of the engines runs, and the frameworks' versions."""
    results, versions, processes = [], {}, []
    with ExitStack() as stack:
        for engine in engines:
            if any(engine.runs(row) for row in rows):
                process = stack.enter_context(EngineProcess(engine))
                versions[engine.framework] = process.request("load", engine)
                processes.append(process)
        for row in rows:
            if runners := [process for process in processes if process.engine.runs(row)]:
                results.append(show_progress(speed.measure_row(row, runners, rounds)))
    return results, versions


def main():
    arguments = parse_arguments()
    rows = [row for row in ROWS if row.key in arguments.only]
    engines = [engine for engine in ENGINES if engine.name in arguments.engines]
    full_run = arguments.only == ROW_KEYS and arguments.engines == ENGINE_NAMES
    if full_run:
        # Only the page needs matplotlib. If that is missing, fail before the long run.
        from benchmarks import page

    measured, versions = measure_rows(rows, engines, arguments.rounds)
    results = [result for result in measured if result.row not in LARGE_OP_ROWS]
    large = [result for result in measured if result.row in LARGE_OP_ROWS]
    startups, growth = {}, {}
    if "startup" in arguments.only:
        startups = footprint.measure_startup([e for e in engines if e in (KEENFLOW, TENSORFLOW)])
    if "memory" in arguments.only and KEENFLOW in engines:
        growth = footprint.measure_memory_growth()
    keys = [key for key in networks.KEYS if key in arguments.only and KEENFLOW in engines]
    steps = [show_progress(networks.measure(key, engines, arguments.rounds)) for key in keys]
    # These have their own peers, whichever others are chosen.
    keys = [key for key in DISTRIBUTED_ROWS if key in arguments.only and KEENFLOW in engines]
    outcomes = [DISTRIBUTED_ROWS[key](key, arguments.rounds) for key in keys]
    keys = [key for key in compiling.ROWS if key in arguments.only and KEENFLOW in engines]
    costs = {key: compiling_report.TABLES[key](compiling.ROWS[key]()) for key in keys}
    with_c = capi.KEY in arguments.only and KEENFLOW in engines
    from_c = capi.measure(arguments.rounds) if with_c else ""
    with_keras = fitting.KEY in arguments.only and KEENFLOW in engines
    fits = fitting.measure(arguments.rounds) if with_keras else ""
    with_models = models.KEY in arguments.only and KEENFLOW in engines
    real_models = models_report.section(models.measure_all(arguments.rounds) if with_models else [])

    sections = {
        "Time per call": tables.times_per_call(results),
        "First call / first three calls": tables.first_calls(results),
        "Against the fastest peer that ran": tables.targets(results),
        "Eager ops on a million elements": tables.targets(large) or tables.times_per_call(large),
        "Whole networks": networks.table(steps),
        "Compile time": "\n\n".join(costs.values()),
        "Real models": real_models,
        "Start-up": tables.startup(startups),
        "Memory": tables.memory_growth(growth),
        "Distributed": distributed_report.table(outcomes),
        "Calls from C": from_c,
        "Keras": fits,
    }
    if not (any(sections.values()) or with_models):
        sys.exit("None of the chosen engines runs any of the chosen rows")
    for heading, table in sections.items():
        if table:
            print(f"\n{heading}\n\n{table}")

    if len(outcomes) == len(DISTRIBUTED_ROWS):
        distributed_report.write(ROOT / "docs" / "distributed.md", outcomes)
        print("\nWrote the figures of docs/distributed.md")
    if len(steps) == len(networks.KEYS) and arguments.engines == ENGINE_NAMES:
        networks.write(ROOT / "docs" / "networks.md", steps)
        print("\nWrote docs/networks.md")
    if len(costs) == len(compiling.ROWS):
        compiling_report.write(ROOT / "docs" / "compile-time.md", costs)
        print("\nWrote docs/compile-time.md")
    for name, text in {"c-api.md": from_c, "keras.md": fits}.items():
        if text:
            write_speed(ROOT / "docs" / name, text)
    if full_run:
        page.write(
            ROOT / "docs", results, large, startups, growth, real_models, versions, arguments.rounds
        )
        print("\nWrote docs/performance.md")


if __name__ == "__main__":
    try:
        main()
    except (DisagreementError, EngineError) as error:
        sys.exit(str(error))
