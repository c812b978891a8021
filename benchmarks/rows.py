"""The rows of the results table: a workload, how keenflow runs it, and the speed it must reach."""

from dataclasses import dataclass

from benchmarks import large_ops
from benchmarks.workloads import Mlp, Pinn, SingleOp, TapeChain, TwoOpCall, Workload


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    workload: Workload | large_ops.LargeOp
    target: float
    """How many times as fast as the fastest peer keenflow should be."""
    compiled: bool = False
    """An eager row is run by the eager peers; a compiled row by all of them."""
    only_tensorflow: bool = False
    """Eager TensorFlow is the one peer."""


_OP_TITLES = {
    "add": "add",
    "scale": "multiply by a Python scalar",
    "tanh": "tanh",
    "matmul": "matmul",
    "sum": "reduce_sum",
}


def _op_row(op, size):
    return Row(f"op-{op}-{size}", f"{_OP_TITLES[op]}, {size}×{size}", SingleOp(op, size), 1.5)


def _mlp_row(mlp, *, compiled):
    mode = "compiled" if compiled else "eager"
    widths = "-".join(map(str, mlp.widths))
    return Row(
        key=f"{mode}-mlp-{'adam' if mlp.adam else mlp.widths[0]}",
        title=f"{mode} MLP {widths}, batch {mlp.batch}{', Adam' if mlp.adam else ''}",
        workload=mlp,
        target=1.5 if compiled else 1.0,
        compiled=compiled,
    )


def _pinn_row(pinn):
    title = f"compiled PINN 3×{pinn.width}, {pinn.points} points"
    return Row(f"compiled-pinn-{pinn.width}", title, pinn, 1.5, compiled=True)


_MAIN_MLPS = (Mlp((784, 128, 10), 32), Mlp((64, 256, 256, 10), 128))
_OTHER_MLPS = (Mlp((100, 75, 33, 7), 50), Mlp((512, 512, 512, 10), 256))

MAIN_ROWS = (
    *(_op_row(op, size) for size in (2, 8) for op in _OP_TITLES),
    Row("tape", "tape through 100 ops, 8×8", TapeChain(links=33, size=8), 1.2),
    Row("call", "call a two-op function, read the result", TwoOpCall(8), 2.0, compiled=True),
    *(_mlp_row(mlp, compiled=compiled) for compiled in (False, True) for mlp in _MAIN_MLPS),
    _pinn_row(Pinn(width=32, points=256)),
)
OTHER_SIZE_ROWS = (
    *(_mlp_row(mlp, compiled=compiled) for compiled in (False, True) for mlp in _OTHER_MLPS),
    _mlp_row(Mlp((784, 128, 10), 32, adam=True), compiled=True),
    _pinn_row(Pinn(width=50, points=1000)),
)
LARGE_OP_ROWS = tuple(
    Row(f"large-{name}", name, large_ops.LargeOp(name), large_ops.TARGET, only_tensorflow=True)
    for name in large_ops.CALLS
)
ROWS = MAIN_ROWS + OTHER_SIZE_ROWS + LARGE_OP_ROWS
