"""Holds every op, run in every way, to TensorFlow's recorded answers. See `tests.ops.samples`."""

import functools
import importlib
import pkgutil
import traceback
from contextlib import contextmanager
from unittest import mock

import pytest

import keenflow as tf
from keenflow.core.op import all_ops
from keenflow.core.shapes import is_index_list
from keenflow.core.state import local
from keenflow.jit.builder import NATIVE_DTYPES
from tests import answers, probing
from tests.jit.observing import watching
from tests.ops.running import SIGNATURES, Run, differentiable
from tests.ops.samples import Bad, to_array

REGISTRY = all_ops()
FAMILIES = {
    name.rpartition(".")[2]: importlib.import_module(name)
    for name in probing.module_names("records")
}
RECORDS = [(family, record) for family, module in FAMILIES.items() for record in module.RECORDS]
COMPILED_DTYPES = ("float32", "float64")
# These are native only where their sizes, axes or bounds do not depend on a call's data.
# A range of floats is native only as a constant.
TAKE_SIZES = {"BroadcastGradientArgs", "Fill", "Range", "OneHot", "InvertPermutation"}
TAKE_SIZES |= {"Reshape", "ExpandDims", "Transpose", "BroadcastTo", "Tile", "ConcatV2"}
TAKE_SIZES |= {"Split", "SplitV", "Slice", "StridedSlice", "StridedSliceGrad"}
TAKE_SIZES |= {"Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "ArgMax", "ArgMin"}
TAKE_SIZES |= {"MaxPoolV2", "GatherV2", "SparseReduceSum", "SparseReshape"}
TAKE_SIZES |= {"RandomUniform", "RandomStandardNormal", "TruncatedNormal"}
# This is native only between integers of one size.
LOWERED_IN_PART = {"Bitcast"}
# These leave a zero divisor to NumPy, even when there is nothing to divide.
CHECK_DIVISORS = {"FloorDiv", "FloorMod"}


@functools.cache
def recorded(family):
    return answers.load(FAMILIES[family])


@functools.cache
def cases_of(record):
    return record.cases()


def answer_to(family, case):
    """The recorded answer, with the sample's deliberate difference if it has one."""
    if case.key not in recorded(family):
        raise AssertionError("The answer is missing or stale; run `make record`")
    answer = dict(recorded(family)[case.key])
    for part, right in (case.sample.differs.right if case.sample.differs else {}).items():
        if part in ("outputs", "first", "second"):
            arrays = [None if x is None else to_array(x, case.dtype) for x in right]
            right = answers.encode(tf, arrays, arrays_as="Tensor")
        answer[part] = right
    return answer


def for_each_case(*, bad=False, traced=False):
    """Makes of `check(record, case, answer)` a test for each record that has such cases."""

    def chosen(sample):
        return isinstance(sample, Bad) == bad and (sample.traced or not traced)

    def decorate(check):
        def test(family, record):
            failures = []
            for case in cases_of(record):
                try:
                    if chosen(case.sample):
                        check(record, case, answer_to(family, case))
                except Exception as error:
                    line = getattr(case.sample.function, "__code__", None)
                    depth = 0 if isinstance(error, AssertionError) else -5
                    where = f" (line {line.co_firstlineno})" if line else ""
                    failures.append(f"{case.key}{where}\n{traceback.format_exc(depth)}")
            if failures:
                report = "\n".join([f"Failing cases: {len(failures)}", *failures[:4]])
                pytest.fail(report, pytrace=False)

        parameters = [
            pytest.param(family, record, id=f"{family}-{record.op}")
            for family, record in RECORDS
            if any(map(chosen, record.samples))
        ]
        return pytest.mark.parametrize(("family", "record"), parameters)(test)

    return decorate


def agree(got, expected, **options):
    problem = answers.mismatch(answers.encode(tf, list(got)), expected, **options)
    if problem:
        raise AssertionError(problem)


def check_outputs(run, case, answer, outputs):
    agree(outputs, answer["outputs"], exact=case.sample.exact)
    for x in outputs:
        assert x._value.dtype == x.dtype._numpy, f"a {x.dtype.name} tensor holds {x._value.dtype}"
    for x, array, held in zip(run.inputs, case.arrays, run.is_variable, strict=True):
        if not held:
            check_unchanged(x, array)


def check_unchanged(x, array):
    if x.dtype is tf.string:
        agree([tf.convert_to_tensor(x)], answers.encode(tf, [tf.constant(array)]))
    elif x.numpy().tobytes() != array.tobytes():
        raise AssertionError("An input was changed")


def check_gradients(case, answer, part, call):
    """`call(run, body)` says how the gradient is taken: eagerly, or in some kind of function."""
    if answer.get(part) is not None:
        run = Run(tf, case)
        weights = run.weights(run.outputs(*run.inputs), "first")
        run = Run(tf, case)
        gradients = call(run, functools.partial(getattr(run, part), weights))
        agree(gradients, answer[part], scale=1.0, where=f"{part} gradient")


def eagerly(run, body):
    return body(*run.inputs)


def compiled(record, case, run, body):
    """Calls `body` compiled. No op that has a lowering may quietly run on NumPy instead."""
    with watching() as seen:
        results = run.call_staged(body, jit_compile=True)
    if seen.numpy_ops and record.op in TAKE_SIZES:
        with watching() as seen:
            call_with_constant_sizes(Run(tf, case), body)
    used = {x.dtype for x in [*run.inputs, *results] if x is not None}
    # An op without a lowering may give the ops after it sizes that depend on data.
    lowered = all(REGISTRY[name].lower for name in seen.numpy_ops)
    lowered &= record.op not in LOWERED_IN_PART
    unused_zero = record.op in CHECK_DIVISORS and not all(x.size for x in case.arrays)
    if seen.numpy_ops and used <= NATIVE_DTYPES and lowered and not unused_zero:
        raise AssertionError(f"{seen.numpy_ops} ran on NumPy")
    return results


def call_with_constant_sizes(run, body):
    sizes = [x.shape.rank == 0 or is_index_list(x.numpy()) for x in run.inputs]
    # What is marked as a variable is captured, and a small captured tensor is a constant.
    run.is_variable = [a or b for a, b in zip(run.is_variable, sizes, strict=True)]
    run.call_staged(body, jit_compile=True)


@contextmanager
def general_path():
    """Makes every fast path give up, as it does when its kernel fails."""
    with mock.patch.object(local.state, "run", side_effect=RuntimeError):
        yield


# The records themselves


def test_every_op_has_one_record():
    for module in pkgutil.walk_packages(tf.__path__, "keenflow."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    names = [record.op for _, record in RECORDS]
    assert not (unmatched := REGISTRY.keys() ^ names), f"Ops or records alone: {sorted(unmatched)}"
    assert len(names) == len(REGISTRY), "An op has two records"


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_are_current(family):
    keys = {case.key for record in FAMILIES[family].RECORDS for case in cases_of(record)}
    assert recorded(family).keys() == keys, "run `make record`"


@for_each_case()
def test_sample_runs_its_op(record, case, answer):
    if not case.leading:
        return
    op = REGISTRY[record.op]
    with (
        general_path(),
        mock.patch.object(op, "kernel", wraps=op.kernel) as kernel,
        mock.patch.object(op, "shape", wraps=op.shape) as shape_rule,
    ):
        run = Run(tf, case)
        run.outputs(*run.inputs)
        if not kernel.called and case.sample.traced:
            run.call_staged(run.outputs)
    assert kernel.called or shape_rule.called, f"{record.op} did not run"


# Values


@for_each_case()
def test_eager_fast_path(record, case, answer):
    run = Run(tf, case)
    check_outputs(run, case, answer, run.outputs(*run.inputs))


@for_each_case()
def test_eager_general_path(record, case, answer):
    run = Run(tf, case)
    with general_path():
        outputs = run.outputs(*run.inputs)
    check_outputs(run, case, answer, outputs)


@for_each_case()
def test_under_a_tape(record, case, answer):
    run = Run(tf, case)
    with tf.GradientTape() as tape:
        tape.watch(differentiable(run.inputs))
        outputs = run.outputs(*run.inputs)
    check_outputs(run, case, answer, outputs)


@for_each_case(traced=True)
def test_interpreted(record, case, answer):
    run = Run(tf, case)
    check_outputs(run, case, answer, run.call_staged(run.outputs))


@for_each_case(traced=True)
def test_compiled(record, case, answer):
    run = Run(tf, case)
    check_outputs(run, case, answer, compiled(record, case, run, run.outputs))


@for_each_case(traced=True)
def test_shape_rule_and_values_with_unknown_shapes(record, case, answer):
    """A static shape must be true, and must know at least what TensorFlow's does."""
    for signature in SIGNATURES:
        if answer.get(signature) is None:
            continue
        run = Run(tf, case)
        outputs = run.call_staged(run.outputs, signature)
        check_outputs(run, case, answer, outputs)
        for ours, theirs, x in zip(run.static_shapes, answer[signature], outputs, strict=True):
            assert refines(x.shape.as_list(), ours), f"{signature}: {ours} is wrong for {x.shape}"
            assert refines(ours, theirs), f"{signature}: {ours}, but TensorFlow knows {theirs}"


def refines(shape, vaguer):
    if vaguer is None or shape is None:
        return vaguer is None
    return len(shape) == len(vaguer) and all(
        n in (None, m) for m, n in zip(shape, vaguer, strict=True)
    )


# Gradients


@for_each_case()
def test_first_gradient(record, case, answer):
    check_gradients(case, answer, "first", eagerly)


@for_each_case()
def test_second_gradient(record, case, answer):
    check_gradients(case, answer, "second", eagerly)


@for_each_case(traced=True)
def test_gradient_with_unknown_shapes(record, case, answer):
    if answer.get("any_size") is not None:
        check_gradients(case, answer, "first", lambda run, body: run.call_staged(body, "any_size"))
    if answer.get("any_rank") is not None and answer.get("any_rank_first"):
        check_gradients(case, answer, "first", lambda run, body: run.call_staged(body, "any_rank"))


@for_each_case(traced=True)
def test_compiled_gradient(record, case, answer):
    if case.leading and case.dtype in COMPILED_DTYPES:
        check_gradients(case, answer, "first", functools.partial(compiled, record, case))


# Errors


def check_error(record, case, answer, mode, call):
    run = Run(tf, case)
    error = probing.attempt(call, run, run.outputs)
    assert isinstance(error, Exception), f"no error; expected {answer[mode]}"
    assert answers.error_class(tf, error) == answer[mode], f"{error!r}; expected {answer[mode]}"
    # Other classes come from Python's checks of the arguments, before any op is chosen.
    if isinstance(error, tf.errors.OpError) or hasattr(tf.errors, answer["eager"] or ""):
        name = case.sample.names or record.op
        assert name in str(error), f"{error!r} does not name {name}"
    for x, array in zip(run.inputs, case.arrays, strict=True):
        check_unchanged(x, array)


@for_each_case(bad=True)
def test_eager_error(record, case, answer):
    check_error(record, case, answer, "eager", eagerly)


@for_each_case(bad=True, traced=True)
def test_traced_error(record, case, answer):
    if answer["traced"] is not None:
        check_error(record, case, answer, "traced", Run.call_staged)


@for_each_case(bad=True, traced=True)
def test_compiled_error(record, case, answer):
    if answer["traced"] is not None:
        call = functools.partial(Run.call_staged, jit_compile=True)
        check_error(record, case, answer, "traced", call)
