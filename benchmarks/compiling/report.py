"""The tables and the page of compile times."""

from pathlib import Path

from benchmarks import agreement, machine
from benchmarks.compiling import graphs, rows, starting, varying
from benchmarks.footprint import MEGABYTE
from benchmarks.tables import duration, table, verdict

TEMPLATE = Path(__file__).with_name("template.md")
MOST_GROWTH = 1.5
COLD_SECONDS, WARM_SECONDS = 10, 2
MEMORY_SHARE = 0.5


def _sizes(measured):
    lines = [
        [
            f"{varying.MODELS[calls.model][0]}, {varying.WAYS[calls.way]}",
            duration(ours),
            duration(theirs),
            f"{theirs / ours:.2f}×",
            verdict(ours <= theirs),
        ]
        for calls, ours, theirs in measured
    ]
    return table([f"{varying.SIZES} calls", "keenflow", "TensorFlow", "ratio", "met"], lines)


def _graphs(measured):
    def line(form, few, theirs, many):
        growth = (many / rows.MANY_OPS) / (few / rows.FEW_OPS)
        times = map(duration, (theirs, few, many))
        return [graphs.FORMS[form][0], *times, f"{growth:.2f}×", verdict(growth <= MOST_GROWTH)]

    few, many = f"{rows.FEW_OPS:,} ops", f"{rows.MANY_OPS:,} ops"
    header = ["graph", f"TensorFlow, {few}", f"keenflow, {few}", many, "growth per op", "met"]
    return table(header, [line(*each) for each in measured])


def _start(measured):
    cold, warm, theirs = measured

    def cells(each):
        start = each.figure
        times = (start.to_full_speed, start.load + start.to_full_speed, start.per_call)
        return [*map(duration, times), f"{each.peak_bytes / MEGABYTE:.0f} MB"]

    def line(title, each, seconds):
        is_small = each.peak_bytes < MEMORY_SHARE * theirs.peak_bytes
        return [title, *cells(each), verdict(is_small and each.figure.to_full_speed <= seconds)]

    lines = [
        line("keenflow, cold cache", cold, COLD_SECONDS),
        line("keenflow, warm cache", warm, WARM_SECONDS),
        ["TensorFlow", *cells(theirs), ""],
    ]
    header = [rows.NETWORK, "to full speed", "with the load", "steady call", "peak memory", "met"]
    return table(header, lines)


TABLES = dict(zip(rows.ROWS, (_sizes, _graphs, _start), strict=True))


def write(page, tables):
    text = TEMPLATE.read_text(encoding="utf-8").format(
        tables=tables,
        hardware=machine.describe(),
        tolerance=agreement.VALUE_TOLERANCE,
        sizes=varying.SIZES,
        first_calls=graphs.FIRST_CALLS,
        growth=MOST_GROWTH,
        cold=COLD_SECONDS,
        warm=WARM_SECONDS,
        share=MEMORY_SHARE,
        starting=starting,
    )
    page.write_text(text, encoding="utf-8")
