"""Runs long inputs some rows at a time, and shows how far it has got."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.cli.models.predictors import Call
from keenflow.core.effects import Effect
from keenflow.core.errors import OpError
from keenflow.core.tensor import Array

Arrays = Mapping[str, Array]

MOST_ROWS = 256
# Large examples, such as images, go in smaller batches.
_MOST_ELEMENTS = 1 << 21
_TRIAL_ROWS = 5
_TRIAL_TOLERANCE = 1e-4


def run(call: Call, arrays: Arrays, batch_size: int | None) -> Arrays:
    """Scalars go whole into every batch. A `batch_size` of None is chosen here."""
    lengths = {name: len(x) for name, x in arrays.items() if x.ndim}
    if batch_size and len(set(lengths.values())) != 1:
        raise ValueError(f"--batch-size needs inputs with equally many rows, not {lengths}")
    count = max(lengths.values(), default=0)
    if batch_size is None and len(set(lengths.values())) == 1:
        batch_size = _chosen_size(call, arrays, count)
    if not batch_size or count <= batch_size:
        with _progress(None):
            return call(arrays)
    parts = []
    with _progress(count) as advance:
        for start in range(0, count, batch_size):
            end = min(start + batch_size, count)
            parts.append(outputs := call(_rows(arrays, slice(start, end))))
            if odd := [name for name, x in outputs.items() if x.shape[:1] != (end - start,)]:
                raise ValueError(
                    f"The output {odd[0]!r} has not one row for each of a batch's {end - start}. "
                    "Pass --batch-size 0, or choose other outputs with --fetch"
                )
            advance(end)
    return _joined(parts)


def _rows(arrays: Arrays, which: Any) -> Arrays:
    return {name: x[which] if x.ndim else x for name, x in arrays.items()}


def _joined(parts: Sequence[Arrays]) -> Arrays:
    for name in parts[0]:
        if len({part[name].shape[1:] for part in parts}) > 1:
            raise ValueError(f"The shape of {name!r} differs between batches. Pass --batch-size 0")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _chosen_size(call: Call, arrays: Arrays, count: int) -> int:
    shapes = [call.specs[name].shape for name, x in arrays.items() if x.ndim]
    fixed = {shape[0] for shape in shapes if shape.rank} - {None, 0}
    if fixed:
        return 0 if count % min(fixed) else min(fixed)
    elements = sum(x.size for x in arrays.values()) // max(count, 1)
    size = min(MOST_ROWS, max(1, _MOST_ELEMENTS // max(elements, 1)))
    return size if count > max(size, _TRIAL_ROWS) and _is_by_row(call, arrays, count) else 0


def _is_by_row(call: Call, arrays: Arrays, count: int) -> bool:
    """The first axis may be time or height, so a few rows are tried together and apart."""
    unrepeatable = Effect.WRITE | Effect.RANDOM | Effect.IO
    if any(node.op.effects & unrepeatable for node in call.function._function.graph.nodes):
        return False
    places = np.linspace(0, count - 1, _TRIAL_ROWS, dtype=int)
    try:
        together = call(_rows(arrays, places))
        apart = _joined([call(_rows(arrays, part)) for part in np.array_split(places, 2)])
    except (OpError, ValueError):
        return False
    return all(
        x.shape[:1] == places.shape and _agree(x, apart[name]) for name, x in together.items()
    )


def _agree(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind not in "fc":
        return np.array_equal(a, b)
    scale = np.abs(a[np.isfinite(a)]).max(initial=0)
    return np.allclose(a, b, rtol=0, atol=_TRIAL_TOLERANCE * scale, equal_nan=True)


@contextlib.contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and in a log a line for each tenth. One call has only a clock."""
    if sys.stderr.isatty():
        from rich import console, progress

        counts = [progress.MofNCompleteColumn(), "rows", progress.TimeRemainingColumn()]
        columns: list[Any] = [progress.BarColumn(), *(counts if total else ())]
        screen = console.Console(stderr=True)
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=screen, transient=True
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda done: bar.update(task, completed=done)
        return
    shown = 0

    def log(done: int) -> None:
        nonlocal shown
        if total and (tenths := 10 * done // total) > shown:
            shown = tenths
            print(f"{done:,} of {total:,} rows", file=sys.stderr)

    yield log
