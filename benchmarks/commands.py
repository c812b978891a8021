"""What the benchmark commands share."""

import argparse
import sys

from benchmarks import tables


def names_matching(names):
    """Make an argument type that picks the names containing any of some comma-separated words."""

    def pick(text):
        words = text.split(",")
        for word in words:
            if not any(word in name for name in names):
                raise argparse.ArgumentTypeError(f"{word!r} is in none of: {', '.join(names)}")
        return [name for name in names if any(word in name for word in words)]

    return pick


def show_progress(result):
    times = ", ".join(
        f"{engine.name} {tables.duration(timing.per_call)}"
        for engine, timing in result.timings.items()
    )
    print(f"{result.row.key}: {times}; differ by {result.largest_difference:.0e}", file=sys.stderr)
    return result


def write_speed(page, text):
    """Replace the last section of a page of the manual."""
    manual = page.read_text(encoding="utf-8").partition("## Speed")[0]
    page.write_text(f"{manual}## Speed\n\n{text}\n", encoding="utf-8")
    print(f"\nWrote the figures of docs/{page.name}")
