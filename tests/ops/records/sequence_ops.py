"""LSTMs and CTC. They have no second gradients, so their first are checked apart."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

NAMES = ("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
LSTM = [rand(3, 2, 1), rand(2, 2), rand(2, 2), rand(3, 8), rand(2), rand(2), rand(2), rand(8)]
LOGITS = rand(5, 3, 3)


def lstm(length, kept=None, **attrs):
    """Only the steps that ran are kept, since TensorFlow leaves some of the others unwritten."""

    def run(tf, *inputs):
        given = dict(zip(NAMES, inputs, strict=True))
        return [y[:kept] for y in raw(tf, "BlockLSTMV2", seq_len_max=length, **given, **attrs)]

    return run


def lstm_backward(tf, *inputs):
    states = lstm(3, use_peephole=True)(tf, *inputs)
    names = (*NAMES, "i", "cs", "f", "o", "ci", "co", "h", "cs_grad", "h_grad")
    given = dict(zip(names, [*inputs, *states, states[0], states[2]], strict=True))
    return raw(tf, "BlockLSTMGradV2", seq_len_max=3, use_peephole=True, **given)


def ctc(values=(0, 0, 1, 1, 1, 0), lengths=(5, 2, 3), **attrs):
    return lambda tf, logits: raw(
        tf,
        "CTCLoss",
        inputs=logits,
        labels_indices=np.int64([[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1]]),
        labels_values=np.int32(values),
        sequence_length=np.int32(lengths),
        **attrs,
    )


def decode(name, lengths=(5, 2, 4), **attrs):
    return lambda tf, x: raw(tf, name, inputs=x, sequence_length=np.int32(lengths), **attrs)


def beam(width, paths, **attrs):
    return decode("CTCBeamSearchDecoder", beam_width=width, top_paths=paths, **attrs)


RECORDS = [
    Record(
        "CTCGreedyDecoder",
        Sample(decode("CTCGreedyDecoder"), LOGITS, order=0),
        Sample(
            decode("CTCGreedyDecoder", (5, 0, 4), merge_repeated=True, blank_index=0),
            LOGITS,
            order=0,
        ),
        Bad(decode("CTCGreedyDecoder", (6, 1, 1)), LOGITS),
        Bad(decode("CTCGreedyDecoder", blank_index=3), LOGITS),
    ),
    Record(
        "CTCBeamSearchDecoder",
        Sample(beam(100, 2, merge_repeated=False), LOGITS, order=0),
        Sample(beam(3, 3), rand(5, 3, 4), order=0),
        Bad(beam(1, 2), LOGITS, traced=False),
    ),
    Record(
        "BlockLSTMV2",
        Sample(lstm(3), *LSTM, order=0),
        Sample(lstm(2, 2, use_peephole=True, cell_clip=0.5), *LSTM, order=0),
        Bad(lstm(3), *LSTM[:3], rand(2, 8), *LSTM[4:], traced=False),
    ),
    Record("BlockLSTMGradV2", Sample(lstm_backward, *LSTM, order=0)),
    Record(
        "CTCLoss",
        Sample(ctc(), LOGITS, order=0),
        Sample(ctc(ctc_merge_repeated=False), LOGITS, order=0),
        Sample(ctc(preprocess_collapse_repeated=True), LOGITS, order=0),
        Sample(ctc(lengths=(3, 0, 1), ignore_longer_outputs_than_inputs=True), LOGITS, order=0),
        Bad(ctc(lengths=(2, 2, 3)), LOGITS),
        Bad(ctc(lengths=(6, 2, 3)), LOGITS),
        Bad(ctc(values=(0, -1, 1, 1, 1, 0)), LOGITS),
    ),
]
