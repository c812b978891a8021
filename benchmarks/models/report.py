"""The tables of the real models."""

import statistics

from benchmarks import tables

FIRST_ANSWER_TARGET = 5
MEMORY_TARGET = 3
STEADY_TARGET = 2
STEADY_FLOOR = 0.8

_COLUMNS = (
    ("first answer", "first_answer", tables.duration),
    ("peak memory", "peak_megabytes", "{:.0f} MB".format),
    ("steady call", "per_call", tables.duration),
)


def section(outcomes):
    """The targets, and then each model. It is '' if there are none."""
    if not outcomes:
        return ""
    difference = max(outcome.largest_difference for outcome in outcomes)
    parts = [_targets(outcomes), _each(outcomes), f"Results differ by at most {difference:.1e}."]
    return "\n\n".join(filter(None, parts))


def _ratio(outcome, figure):
    return getattr(outcome.theirs, figure) / getattr(outcome.ours, figure)


def _targets(outcomes):
    compared = [outcome for outcome in outcomes if outcome.theirs]
    if not compared:
        return ""

    def line(title, summary, figure, target):
        ratio = summary(_ratio(outcome, figure) for outcome in compared)
        return [title, f"{ratio:.2f}×", f"{target:g}×", tables.verdict(ratio >= target)]

    median = statistics.median
    lines = [
        line("process start to first answer, median", median, "first_answer", FIRST_ANSWER_TARGET),
        line("peak memory, median", median, "peak_megabytes", MEMORY_TARGET),
        line("steady time per call, median", median, "per_call", STEADY_TARGET),
        line("steady time per call, worst", min, "per_call", STEADY_FLOOR),
    ]
    return tables.table([f"over {len(compared)} models", "ratio", "target", "met"], lines)


def _each(outcomes):
    def cells(outcome, figure, show):
        ours = show(getattr(outcome.ours, figure))
        if outcome.theirs is None:
            return [ours, "fails", ""]
        return [ours, show(getattr(outcome.theirs, figure)), f"{_ratio(outcome, figure):.2f}×"]

    header = [cell for title, *_ in _COLUMNS for cell in (title, "TF", "ratio")]
    lines = [
        [outcome.name, *(cell for _, *how in _COLUMNS for cell in cells(outcome, *how))]
        for outcome in outcomes
    ]
    return tables.table(["model", *header], lines)
