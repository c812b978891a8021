"""An LSTM over a whole sequence as one op. Its gates are in the order input, forget, cell, output.

As in TensorFlow, gradients flow from `cs` and `h` alone, and pass through the clipping of cells.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array
from keenflow.ops import accumulate, creation, indices
from keenflow.ops.transcendental import logistic

_INPUTS = ("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
_STATES = ("i", "cs", "f", "o", "ci", "co", "h")


def _shapes(length: Any, *inputs: Any) -> tuple[list[Shape], Shape]:
    """Checks anything that has a shape. Gives the shapes of `_INPUTS`, and that of a state."""
    indices.require_scalar(length.shape, "seq_len_max")
    steps, batch, depth = with_rank(inputs[0].shape, 3, "x")
    cells, (gates,) = (
        with_rank(inputs[1].shape, 2, "cs_prev")[1],
        with_rank(inputs[7].shape, 1, "b"),
    )
    if cells is None and gates is not None:
        cells = gates // 4
    gates = None if cells is None else 4 * cells
    rows = None if cells is None or depth is None else depth + cells
    expected: list[Shape] = [(steps, batch, depth), *[(batch, cells)] * 2, (rows, gates)]
    expected += [(cells,), (cells,), (cells,), (gates,)]
    names = (*_INPUTS, *_STATES, "cs_grad", "h_grad")
    for position, x in enumerate(inputs):
        require_shape(
            x.shape, (*expected, (steps, batch, cells))[min(position, 8)], names[position]
        )
    return expected, (steps, batch, cells)


def _prepared(length: Array, *inputs: Array) -> tuple[int, list[Array]]:
    _shapes(length, *inputs)
    if not 0 <= length <= len(inputs[0]):
        raise invalid(f"seq_len_max is {length}, but the input has {len(inputs[0])} steps")
    return int(length), [
        x.astype(np.float32) if x.dtype in accumulate.HALVES else x for x in inputs
    ]


def _run(*inputs: Array, cell_clip: float, use_peephole: bool) -> Array:
    length, (x, cell, hidden, w, wci, wcf, wco, b) = _prepared(*inputs)
    depth, (batch, cells) = x.shape[2], cell.shape
    states = np.zeros((len(_STATES), len(x), batch, cells), x.dtype)
    driven = np.tensordot(x[:length], w[:depth], 1) + b
    for t in range(length):
        i, f, ci, o = (driven[t] + hidden @ w[depth:]).reshape(batch, 4, cells).swapaxes(0, 1)
        if use_peephole:
            i, f = i + cell * wci, f + cell * wcf
        i, f, ci = logistic(i), logistic(f), np.tanh(ci)
        cell = i * ci + f * cell
        if cell_clip > 0:
            cell = cell.clip(-cell_clip, cell_clip)
        o, co = logistic(o + cell * wco if use_peephole else o), np.tanh(cell)
        hidden = o * co
        states[:, t] = i, cell, f, o, ci, co, hidden
    return states


def _run_backward(*inputs: Array, use_peephole: bool) -> list[Array]:
    length, (x, first_cell, first_hidden, w, wci, wcf, wco, _, *sequences) = _prepared(*inputs)
    i, cs, f, o, ci, co, h, of_cs, of_h = (sequence[:length] for sequence in sequences)
    depth, (batch, cells) = x.shape[2], first_cell.shape
    earlier_cs = np.concatenate([first_cell[None], cs])[:length]
    earlier_h = np.concatenate([first_hidden[None], h])[:length]
    gates = np.empty((length, batch, 4 * cells), x.dtype)
    for_i, for_f, for_ci, for_o = np.moveaxis(gates.reshape(length, batch, 4, cells), 2, 0)
    for_cell, for_hidden = np.zeros_like(first_cell), np.zeros_like(first_hidden)
    for t in reversed(range(length)):
        for_hidden = for_hidden + of_h[t]
        for_o[t] = for_hidden * co[t] * o[t] * (1 - o[t])
        for_cell = for_cell + of_cs[t] + for_hidden * o[t] * (1 - co[t] * co[t])
        if use_peephole:
            for_cell += for_o[t] * wco
        for_i[t] = for_cell * ci[t] * i[t] * (1 - i[t])
        for_f[t] = for_cell * earlier_cs[t] * f[t] * (1 - f[t])
        for_ci[t] = for_cell * i[t] * (1 - ci[t] * ci[t])
        for_cell = for_cell * f[t]
        if use_peephole:
            for_cell += for_i[t] * wci + for_f[t] * wcf
        for_hidden = gates[t] @ w[depth:].T
    for_x = np.zeros_like(x)
    for_x[:length] = np.tensordot(gates, w[:depth].T, 1)
    for_w = np.tensordot(np.concatenate([x[:length], earlier_h], 2), gates, ((0, 1), (0, 1)))
    peepholes = [
        (gate * seen).sum((0, 1)) if use_peephole else np.zeros_like(wci)
        for gate, seen in ((for_i, earlier_cs), (for_f, earlier_cs), (for_o, cs))
    ]
    return [for_x, for_cell, for_hidden, for_w, *peepholes, gates.sum((0, 1))]


def _gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> indices.Gradients:
    states = forward.output
    flowing = [
        creation.zeros_like(states[at]) if upstream[at] is None else upstream[at]
        for at in (_STATES.index("cs"), _STATES.index("h"))
    ]
    peephole = forward.attrs["use_peephole"]
    return [None, *BlockLSTMGradV2(*forward.inputs, *states, *flowing, use_peephole=peephole)]


def _typed(*names: str) -> str:
    return ", ".join(f"{name}: T" for name in names)


BlockLSTMV2 = Op(
    "BlockLSTMV2",
    f"seq_len_max: int64, {_typed(*_INPUTS)}",
    _typed(*_STATES),
    types={"T": dtypes.FLOATS},
    attrs={"cell_clip": 0.0, "use_peephole": False},
    kernel=lambda *inputs, **attrs: list(_run(*inputs, **attrs)),
    shape=lambda *inputs, **attrs: [_shapes(*inputs)[1]] * len(_STATES),
    saves=f"seq_len_max {' '.join(_INPUTS)} out",
    gradient=_gradient,
)
BlockLSTMGradV2 = Op(
    "BlockLSTMGradV2",
    f"seq_len_max: int64, {_typed(*_INPUTS, *_STATES, 'cs_grad', 'h_grad')}",
    _typed(*[f"{name}_grad" for name in _INPUTS]),
    types={"T": dtypes.FLOATS},
    attrs={"use_peephole": Attr("bool")},
    kernel=_run_backward,
    shape=lambda *inputs, **attrs: _shapes(*inputs)[0],
)
