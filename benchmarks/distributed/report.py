"""The table of the distributed rows, and the estimate that follows from it."""

import math
from pathlib import Path

from benchmarks import machine, tables
from benchmarks.distributed.rows import LARGE_MLP, LARGE_SUM

TEMPLATE = Path(__file__).with_name("template.md")
MARK = (
    "<!-- `make bench` writes the rest of this page, from benchmarks/distributed/template.md. -->"
)
WORKER_COUNTS = (2, 64, 1024)


def table(outcomes):
    lines = [[x.work, x.ours, x.theirs, x.ratio, x.target, tables.verdict(x.met)] for x in outcomes]
    return tables.table(["work", "keenflow", "compared with", "ratio", "target", "met"], lines)


def write(page, outcomes):
    figures = {name: value for outcome in outcomes for name, value in outcome.figures.items()}
    latency = figures["bare scalar sum"]
    # On two ranks, a scalar sum is the ranks' comparison of shapes, and then the sum.
    overhead = figures["scalar sum"] - 2 * latency
    bandwidth = 4 * LARGE_SUM.elements / (figures["large sum"] - figures["scalar sum"])
    compute = figures["step on one rank"]
    size = sum(array.nbytes for array in LARGE_MLP.parameters())
    reductions = figures["reductions"]

    def line(workers):
        waiting = reductions * (overhead + 3 * math.log2(workers) * latency)
        moving = 2 * (workers - 1) / workers * size / bandwidth
        step = compute + waiting + moving
        times = map(tables.duration, (waiting, moving, step))
        return [f"{workers:,}", *times, f"{compute / step:.1%}"]

    header = ["workers", "latency", "transfer", "estimated step", "share spent computing"]
    text = TEMPLATE.read_text(encoding="utf-8").format(
        hardware=machine.describe(),
        measured=table(outcomes),
        estimated=tables.table(header, list(map(line, WORKER_COUNTS))),
        latency=tables.duration(latency),
        overhead=tables.duration(overhead),
        bandwidth=bandwidth / 1e9,
        compute=tables.duration(compute),
        batch=LARGE_MLP.batch,
        megabytes=size / 1e6,
        reductions=reductions,
    )
    manual = page.read_text(encoding="utf-8").partition(MARK)[0]
    page.write_text(f"{manual}{MARK}\n\n{text}", encoding="utf-8")
