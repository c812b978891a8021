"""The rows of the CPU's benchmark, at their own sizes and at 16 times the batch."""

from dataclasses import replace

from benchmarks import rows
from benchmarks.networks.rows import STEPS
from benchmarks.workloads import SingleOp

_LARGER = 16
_BATCH_FIELDS = ("batch", "points", "rows")
# By a word of the key. The convnets have no target of their own, so theirs is to draw level.
_TARGETS = {"mlp": 1.5, "pinn": 1.5, "lstm": 1.5, "transformer": 1, "norm": 1, "convnet": 1}
_WITHIN_HALF_AGAIN = 0.67


def _both_sizes(module, row):
    target = next(target for word, target in _TARGETS.items() if word in row.key)
    row = replace(row, target=target)
    field = next(name for name in _BATCH_FIELDS if hasattr(row.workload, name))
    larger = replace(row.workload, **{field: _LARGER * getattr(row.workload, field)})
    title = f"{row.title}; {_LARGER} times the {field}"
    return [
        (module, row),
        (module, replace(row, key=f"{row.key}-16x", title=title, workload=larger)),
    ]


def _rows():
    for row in rows.MAIN_ROWS:
        if isinstance(row.workload, SingleOp):
            yield "tf_api", replace(row, target=_WITHIN_HALF_AGAIN)
        elif row.key.startswith("compiled"):
            yield from _both_sizes("tf_api", row)
    for key, (module, *described) in STEPS.items():
        yield from _both_sizes(module, rows.Row(key, *described, compiled=True))


# Each with the module of keenflow's program.
ROWS = {row.key: (module, row) for module, row in _rows()}
