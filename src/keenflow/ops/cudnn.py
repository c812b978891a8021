"""cuDNN's recurrent op, which has a shape rule and, as on TensorFlow's CPU, no kernel.

Libraries trace it beside their portable version of the same layer, and then call only that one.
"""

from typing import Any, NoReturn

from keenflow.core import dtypes, errors
from keenflow.core.op import Effect, Op, Operand
from keenflow.core.shapes import Shape, with_rank


def _shapes(
    x: Operand, h: Operand, c: Operand, params: Operand, rnn_mode: str, direction: str, **_: Any
) -> list[Shape]:
    steps, batch, _width = with_rank(x.shape, 3, "input")
    state = with_rank(h.shape, 3, "input_h")
    with_rank(params.shape, 1, "params")
    if rnn_mode == "lstm":
        with_rank(c.shape, 3, "input_c")
    units = state[2] and state[2] * (2 if direction == "bidirectional" else 1)
    return [(steps, batch, units), state, state if rnn_mode == "lstm" else (), None]


def _refuse(*inputs: Any, **attrs: Any) -> NoReturn:
    raise errors.NotFoundError(None, None, "CudnnRNN needs cuDNN, so it can only be traced")


CudnnRNN = Op(
    "CudnnRNN",
    "input: T, input_h: T, input_c: T, params: T",
    "output: T, output_h: T, output_c: T, reserve_space: T",
    types={"T": dtypes.FLOATS},
    attrs={
        "rnn_mode": "lstm",
        "input_mode": "linear_input",
        "direction": "unidirectional",
        "dropout": 0.0,
        "seed": 0,
        "seed2": 0,
        "is_training": True,
    },
    effects=Effect.RANDOM,
    kernel=_refuse,
    shape=_shapes,
)
