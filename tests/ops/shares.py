"""Keeps the tests that run over every record quick. `KEENFLOW_TEST_ALL=1` makes them complete."""

import os

TAKES_ALL = os.environ.get("KEENFLOW_TEST_ALL") == "1"


def share(items, count):
    """At most `count` of the items, evenly spread from the first, and the same in every run."""
    items = list(items)
    if TAKES_ALL or len(items) <= count:
        return items
    return [items[place * len(items) // count] for place in range(count)]
