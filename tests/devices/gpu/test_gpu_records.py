"""A share of every op's samples on a GPU, against TensorFlow's recorded answers."""

import functools

import keenflow as tf
from keenflow.jit.cuda.lowering import CARD_DTYPES
from tests.ops.running import Run
from tests.ops.samples import Bad
from tests.ops.shares import share
from tests.ops.test_records import (
    REGISTRY,
    cases_of,
    check_error,
    check_gradients,
    check_outputs,
    eagerly,
    for_each_case,
)


@functools.cache
def chosen(record, count):
    """An op with no lowering only goes to the CPU and back, which one sample shows."""
    good = [x for x in cases_of(record) if not isinstance(x.sample, Bad)]
    usable = [x for x in good if x.dtype is None or tf.as_dtype(x.dtype) in CARD_DTYPES] or good
    return {case.key for case in share(usable, count if REGISTRY[record.op].lower else 1)}


@for_each_case()
def test_eager(record, case, answer):
    if case.key in chosen(record, 4):
        run = Run(tf, case)
        check_outputs(run, case, answer, run.outputs(*run.inputs))


@for_each_case(traced=True)
def test_compiled_with_its_gradient(record, case, answer):
    if case.key in chosen(record, 1):
        run = Run(tf, case)
        check_outputs(run, case, answer, run.call_staged(run.outputs))
        check_gradients(case, answer, "first", Run.call_staged)


@for_each_case(bad=True)
def test_errors(record, case, answer):
    if REGISTRY[record.op].lower:
        check_error(record, case, answer, "eager", eagerly)
