"""The FunctionDefs that TensorFlow wrote give its recorded results, however they are called."""

import base64

import pytest

import keenflow as tf
from keenflow import runtime
from tests import answers
from tests.formats.definitions import traced
from tests.formats.parsing import context_with
from tests.jit.observing import watching
from tests.ops.running import Run

RECORDED = answers.load(traced)
CASES = {record.op: case for record in traced.RECORDS for case in record.cases()}
WITH_GRADIENTS = [name for name, case in CASES.items() if "first" in RECORDED.get(case.key, ())]


class Loaded(Run):
    """Runs the recorded FunctionDef, by name, in place of the sample's Python function."""

    def __init__(self, name, change=lambda data: data):
        self.case = CASES[name]
        super().__init__(tf, self.case)
        self.answer = RECORDED[self.case.key]
        self.data = [base64.b64decode(text) for text in self.answer["definitions"]]
        self.functions = [runtime.Function.parse(change(data)) for data in self.data]
        self.context = context_with(self.functions)

    def outputs(self, *inputs):
        function = self.context.get_function(self.functions[0].name)
        return function(*[inputs[place] for place in self.answer["places"]])

    def check(self, part, results):
        got = answers.encode(tf, results)
        assert not answers.mismatch(got, self.answer[part], exact=self.case.sample.exact, scale=1.0)


def test_the_recordings_are_current():
    assert RECORDED.keys() == {case.key for case in CASES.values()}, "run `make record`"


@pytest.mark.parametrize("name", CASES)
def test_runs_as_an_op_of_its_name(name):
    run = Loaded(name)
    op = run.context.op(run.functions[0].name)
    for place in run.answer["places"]:
        op.add_input(run.inputs[place].handle if run.is_variable[place] else run.inputs[place])
    run.check("outputs", op.execute())


@pytest.mark.parametrize("name", CASES)
def test_runs_with_its_nodes_reversed(name):
    def reverse(data):
        proto = runtime.Function.parse(data).function_def
        proto.node_def.reverse()
        return proto.SerializeToString()

    run = Loaded(name, reverse)
    with run.context:
        run.check("outputs", run.outputs(*run.inputs))
    assert run.functions == Loaded(name).functions


@pytest.mark.parametrize("name", CASES)
def test_runs_inside_a_trace(name):
    run = Loaded(name)
    with run.context:
        run.check("outputs", run.call_staged(run.outputs))


@pytest.mark.parametrize("name", WITH_GRADIENTS)
@pytest.mark.parametrize("traced", [False, True])
def test_a_tape_gives_tensorflows_gradients(name, traced):
    run = Loaded(name)
    with run.context:
        weights = run.weights(run.outputs(*Run(tf, run.case).inputs), "first")

        def first(*inputs):
            return run.first(weights, *inputs)

        run.check("first", run.call_staged(first) if traced else first(*run.inputs))


@pytest.mark.parametrize("name", ["dense_layer", "effects", "stateful_calls", "pure_calls"])
def test_is_compiled_once_it_is_called_again(name):
    run = Loaded(name)
    for _ in range(4):
        inputs = Run(tf, run.case).inputs
        with run.context, watching() as seen:
            run.check("outputs", run.outputs(*inputs))
    assert not seen.numpy_ops


@pytest.mark.parametrize("name", CASES)
def test_is_written_out_as_it_came(name):
    run = Loaded(name)
    for function, data in zip(run.functions, run.data, strict=True):
        assert function.function_def == function.function_def.FromString(data)


def test_a_custom_gradient_that_was_left_behind_is_not_replaced_by_the_plain_one():
    run = Loaded("custom_gradient")
    with pytest.raises(LookupError, match="CustomGradient"):
        run.first([tf.ones(2)], *run.inputs)
