"""Holds a share of each op's samples, run as StableHLO under XLA, to TensorFlow's answers.

Every record whose op has a lowering is here, with no list to keep. One is skipped if all its
samples are refused, as when they also use an op with no lowering, or a size taken from data.
"""

import zlib

import pytest

import keenflow as tf
from keenflow.core.shapes import is_index_list
from tests.formats.stablehlo import xla
from tests.ops.running import Run
from tests.ops.samples import REALS, Bad
from tests.ops.shares import share
from tests.ops.test_records import RECORDS, REGISTRY, agree, answer_to, cases_of

WRITTEN_DTYPES = {*REALS, "bool"}
# Ordinary models are made of these, so they are never skipped.
NEVER_REFUSED = {"AddN", "AddV2", "ArgMax", "BatchMatMulV2", "BiasAdd", "Cast", "ConcatV2", "Exp"}
NEVER_REFUSED |= {"AssignAddVariableOp", "Greater", "Log", "MatMul", "Max", "Mean", "Mul", "OneHot"}
NEVER_REFUSED |= {"Pack", "RealDiv", "Relu", "ReluGrad", "Reshape", "SelectV2", "Sigmoid", "Slice"}
NEVER_REFUSED |= {"Softmax", "SparseSoftmaxCrossEntropyWithLogits", "Split", "StridedSlice", "Sum"}
NEVER_REFUSED |= {"Tanh", "Tile", "Transpose"}

each_record = pytest.mark.parametrize(
    ("family", "record"),
    [
        pytest.param(family, record, id=record.op)
        for family, record in RECORDS
        if REGISTRY[record.op].lower
    ],
)


class Unfit(Exception):
    """XLA refuses the sample's sizes, in a module that assumes something of unknown ones."""


def usable_cases(record):
    return [
        case
        for case in cases_of(record)
        if case.sample.traced
        and not isinstance(case.sample, Bad)
        and WRITTEN_DTYPES.issuperset([case.dtype, *(x.dtype.name for x in case.arrays)])
    ]


def under_xla(case, body, signature):
    """The results of `body(run, *inputs)`. Inputs that must be sizes or axes are made constants."""
    try:
        return _under_xla(case, body, signature, lambda array: False)
    except tf.errors.UnimplementedError:
        return _under_xla(case, body, signature, lambda x: not x.ndim or is_index_list(x))


def _under_xla(case, body, signature, is_constant):
    run, staging = Run(tf, case), Run(tf, case)
    staging.inputs = run.inputs
    staging.is_variable = [
        held or is_constant(array) for held, array in zip(run.is_variable, case.arrays, strict=True)
    ]
    function, tensors = staging.staged(lambda *inputs: body(run, *inputs), signature)
    text = function.experimental_get_compiler_ir()(stage="stablehlo")
    concrete = function.get_concrete_function()
    handles = [x for x in concrete._function.captures if x.dtype is tf.resource]
    states = [handle._value.item().read() for handle in handles]
    try:
        results = iter(xla.run(text, *[x.numpy() for x in tensors], *states))
    except RuntimeError as error:
        if "shape_assertion" in text and "refinement failed" in str(error):
            raise Unfit from error
        raise
    return [None if x is None else tf.constant(next(results)) for x in concrete.output_dtypes]


def check(family, case, signature="static", gradient=True):
    """False if the writer refuses the sample, or the module refuses its sizes."""
    answer = answer_to(family, case)
    run = Run(tf, case)
    gradient = gradient and answer.get("first") is not None
    weights = run.weights(run.outputs(*run.inputs), "first") if gradient else None

    def attempt(body):
        try:
            return under_xla(case, body, signature)
        except Unfit:
            pass
        except tf.errors.UnimplementedError as error:
            if "as StableHLO" not in error.message:
                raise
        return None

    count = len(answer["outputs"])
    results = None
    if gradient and not any(run.is_variable):
        results = attempt(lambda run, *inputs: run.outputs(*inputs) + run.first(weights, *inputs))
    if results is None:
        results = attempt(Run.outputs)
    else:
        agree(results[count:], answer["first"], scale=1.0, where=f"{case.key} gradient")
    if results is not None:
        agree(results[:count], answer["outputs"], exact=case.sample.exact, where=case.key)
    return results is not None


def check_one(family, record, cases, *options):
    """Checks the first of the cases that can be written."""
    if not any(check(family, case, *options) for case in cases):
        assert record.op not in NEVER_REFUSED
        pytest.skip("no sample can be written")


@each_record
def test_the_leading_sample_and_its_gradient(family, record):
    cases = [case for case in usable_cases(record) if case.leading]
    check_one(family, record, share(cases, 8))


@each_record
def test_another_dtype(family, record):
    """Each op takes one of its other dtypes, or else its last sample."""
    cases = [case for case in usable_cases(record) if not case.leading]
    start = zlib.crc32(record.op.encode()) % (len(cases) or 1)
    cases = cases[start:] + cases[:start] + usable_cases(record)[::-1]
    check_one(family, record, share(cases, 8), "static", False)


@each_record
def test_unknown_sizes(family, record):
    """A size of 1 is passed over, since an unknown size does not broadcast."""
    cases = [
        case
        for case in usable_cases(record)
        if all(size > 1 for array in case.arrays for size in array.shape)
        and answer_to(family, case).get("any_size") is not None
    ]
    if not cases:
        pytest.skip("every sample has a size of 0 or 1")
    check_one(family, record, share(cases, 8), "any_size", False)
