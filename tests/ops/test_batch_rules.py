"""Holds every op's batch rule, or else its fallback, to one run for each row.

A share of each record's samples runs with a mix of batched and shared inputs. The records' own
tests hold the single runs to TensorFlow.
"""

import itertools

import numpy as np
import pytest

import keenflow as tf
from keenflow.autodiff.batching import vmap
from keenflow.core.op import Effect, all_ops
from keenflow.core.shapes import is_index_list
from tests import answers
from tests.ops.running import SIGNATURES, Run, differentiable
from tests.ops.samples import INEXACT, Bad, flatten, rand, variable
from tests.ops.shares import share
from tests.ops.test_records import RECORDS, cases_of

ROWS = 3
# Jacobians of ordinary models run these, so none may lose its rule or decline a batch of data.
NEVER_LOOP = {"AddN", "AddV2", "BatchMatMulV2", "BiasAdd", "BroadcastTo", "Cast", "ConcatV2"}
NEVER_LOOP |= {"ExpandDims", "GatherV2", "MatMul", "Max", "Mean", "Mul", "OneHot", "Pack", "Relu"}
NEVER_LOOP |= {"ReluGrad", "Reshape", "SelectV2", "Slice", "Softmax", "Split", "StridedSlice"}
NEVER_LOOP |= {"StridedSliceGrad", "Sum", "Tanh", "TanhGrad", "Tile", "Transpose", "Unpack"}


def is_pure(op):
    return not op.effects & ~(Effect.READ | Effect.CHECK)


def chosen_cases(record):
    """Each sample's first dtype, and its complex one, since conjugation is easily lost."""
    return [
        case
        for case in cases_of(record)
        if (case.leading or case.dtype == "complex64")
        and case.sample.traced
        and not isinstance(case.sample, Bad)
    ]


def rows_of(case, position):
    """The input, and others that are as valid: drawn alike, or with the elements rotated."""
    given, array = case.sample.inputs[position], case.arrays[position]
    if isinstance(given, rand):
        return [array] + [given.draw(case.dtype, f"{position}.{row}") for row in range(1, ROWS)]
    return [np.roll(array, row) if array.ndim else array for row in range(ROWS)]


class Mix:
    """A case, with the inputs at `positions` batched."""

    def __init__(self, case, positions):
        self.case, self.positions = case, positions
        self.inputs = Run(tf, case).inputs
        for rows in (rows_of, lambda case, position: [case.arrays[position]] * ROWS):
            self.batches = [tf.constant(np.stack(rows(case, i))) for i in positions]
            # Rotated sizes or axes may be wrong, or give results that cannot be stacked.
            try:
                self.expected = self.looped(self.outputs)
                return
            except (tf.errors.OpError, ValueError):
                continue
        raise AssertionError(f"{case.key} does not run")

    def looped(self, function):
        rows = [function(*[x[row] for x in self.batches]) for row in range(ROWS)]
        return [tf.stack(results) for results in zip(*rows, strict=True)]

    def _all_inputs(self, row):
        given = dict(zip(self.positions, row, strict=True))
        return [given.get(position, x) for position, x in enumerate(self.inputs)]

    def outputs(self, *row):
        results = flatten(self.case.sample.function(tf, *self._all_inputs(row)))
        return [tf.convert_to_tensor(y) for y in results]

    def gradients(self, *row):
        sources = differentiable(self._all_inputs(row))
        with tf.GradientTape() as tape:
            tape.watch(sources)
            targets = [y * y for y in differentiable(self.outputs(*row))]
        found = tape.gradient(targets, sources, unconnected_gradients="zero")
        return [tf.convert_to_tensor(g) for g in found]

    def check(self, got, expected=None, **options):
        expected = self.expected if expected is None else expected
        problem = answers.mismatch(answers.encode(tf, got), answers.encode(tf, expected), **options)
        assert not problem, f"{self.case.key}, inputs {self.positions} batched: {problem}"

    @property
    def batches_only_data(self):
        arrays = [self.case.arrays[position] for position in self.positions]
        return all(x.ndim and not is_index_list(x) for x in arrays)


def mixes(record, count):
    """One is enough for an op without a rule, since the fallback is the same for all."""
    chosen = share(choices(record), count if all_ops()[record.op].batch else 1)
    return [Mix(case, positions) for case, positions in chosen]


def choices(record):
    for case in chosen_cases(record):
        tensors = [i for i, x in enumerate(case.sample.inputs) if not isinstance(x, variable)]
        if len(tensors) < len(case.arrays) and record.op != "ReadVariableOp":
            continue  # It may write, and so depend on the rows before it.
        counts = {1, 2, len(tensors)} if len(tensors) > 4 else range(1, len(tensors) + 1)
        for count in sorted(counts, reverse=True):
            for positions in itertools.combinations(tensors, count):
                yield case, positions


for_each_record = pytest.mark.parametrize(
    "record",
    [
        pytest.param(record, id=f"{family}-{record.op}")
        for family, record in RECORDS
        if is_pure(all_ops()[record.op])
    ],
)


@for_each_record
def test_a_batch_gives_what_its_rows_give(record):
    for mix in mixes(record, 8):
        looped = []
        mix.check(vmap(mix.outputs, mix.batches, on_loop=looped.append))
        if mix.batches_only_data:
            assert not {op.name for op in looped} & NEVER_LOOP, f"{mix.case.key} ran row by row"
        if not looped:
            for size in (0, 1):
                got = vmap(mix.outputs, [x[:size] for x in mix.batches])
                mix.check(got, [y[:size] for y in mix.expected])
        if mix.case.order and mix.case.dtype in INEXACT and differentiable(mix.expected):
            mix.check(vmap(mix.gradients, mix.batches), mix.looped(mix.gradients), scale=1.0)


@for_each_record
@pytest.mark.parametrize("signature", ["any_size", "any_rank"])
def test_a_traced_batch_of_unknown_shape_gives_what_its_rows_give(record, signature):
    for mix in mixes(record, 3):
        check_traced(mix, SIGNATURES[signature])


def check_traced(mix, relax):
    specs = [tf.TensorSpec(relax(x.shape.as_list()), x.dtype) for x in mix.batches]
    batched = tf.function(lambda *batches: vmap(mix.outputs, batches))
    try:
        traced = batched.get_concrete_function(*specs)
    except (ValueError, TypeError):
        # Some functions need to know a rank or a size, batched or not.
        rows = [tf.TensorSpec(spec.shape[1:], spec.dtype) for spec in specs]
        with pytest.raises((ValueError, TypeError)):
            tf.function(mix.outputs).get_concrete_function(*rows)
    else:
        mix.check(traced(*mix.batches))


def test_the_ops_of_ordinary_models_have_rules():
    assert not [name for name in NEVER_LOOP if all_ops()[name].batch is None]
