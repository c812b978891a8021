"""Lays results out as Markdown tables, aligned so that they also read well in a terminal."""

from benchmarks import footprint
from benchmarks.engines import ENGINES, KEENFLOW, TENSORFLOW


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs"


def targets(results):
    """keenflow against the fastest peer of each row."""
    lines = [
        [
            result.row.title,
            duration(result.own.per_call),
            result.fastest_peer.title,
            duration(result.timings[result.fastest_peer].per_call),
            f"{result.speedup:.2f}×",
            f"{result.row.target:g}×",
            verdict(result.speedup >= result.row.target),
        ]
        for result in results
        if result.speedup is not None
    ]
    return table(["work", "keenflow", "fastest peer", "its time", "ratio", "target", "met"], lines)


def times_per_call(results):
    return _by_engine(results, ENGINES, lambda timing: duration(timing.per_call))


def first_calls(results):
    """The first call, and the first three together, in the engines that compile."""
    return _by_engine(
        [result for result in results if result.row.compiled],
        [engine for engine in ENGINES if engine.compiler],
        lambda timing: f"{duration(timing.first_call)} / {duration(timing.first_three_calls)}",
    )


def startup(startups):
    times = ["start Python, import, run one op", *(duration(s.seconds) for s in startups.values())]
    peaks = ["peak resident memory", *(f"{s.peak_megabytes:.0f} MB" for s in startups.values())]
    header = ["", *(engine.framework for engine in startups)]
    if KEENFLOW in startups and TENSORFLOW in startups:
        ours, theirs = startups[KEENFLOW], startups[TENSORFLOW]
        speedup = theirs.seconds / ours.seconds
        target, limit = footprint.STARTUP_TARGET, footprint.STARTUP_MEGABYTES
        header += ["ratio", "target", "met"]
        times += [f"{speedup:.1f}×", f"{target}×", verdict(speedup >= target)]
        peaks += [
            f"{theirs.peak_megabytes / ours.peak_megabytes:.1f}×",
            f"under {limit} MB",
            verdict(ours.peak_megabytes < limit),
        ]
    return table(header, [times, peaks] if startups else [])


def memory_growth(growth):
    limit = footprint.FLAT_MEGABYTES
    lines = [
        [
            f"{footprint.LONG_RUN_STEPS:,} {mode} steps",
            f"{megabytes:.2f} MB",
            f"under {limit} MB",
            verdict(megabytes < limit),
        ]
        for mode, megabytes in growth.items()
    ]
    return table(["keenflow", "growth of resident memory", "target", "met"], lines)


def _by_engine(results, engines, cell):
    engines = [engine for engine in engines if any(engine in r.timings for r in results)]
    lines = [
        [result.row.title]
        + [cell(result.timings[engine]) if engine in result.timings else "" for engine in engines]
        for result in results
    ]
    return table(["work", *(engine.title for engine in engines)], lines if engines else [])


def _three_digits(number):
    return f"{number:.{2 if number < 10 else 1 if number < 100 else 0}f}"


def verdict(met):
    return "yes" if met else "**no**"


def table(header, lines):
    """Return a table with its first column to the left and the rest to the right, or ''."""
    if not lines:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def render(cells):
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(render, [header, rule, *lines]))
