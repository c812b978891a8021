"""Keeps Python's cycle collector from walking a large graph again and again while it is rebuilt."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from keenflow.graph.ir import Graph

# From here on the walks take a quarter of the time, and find nothing.
_MANY_NODES = 2000


@contextmanager
def paused_for(graph: Graph) -> Iterator[None]:
    pauses = len(graph.nodes) >= _MANY_NODES and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()
