"""A share of every op's samples, away from the plain path: pending, elsewhere or intercepted."""

import functools
from contextlib import contextmanager

import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.devices.logging import LoggingDevice
from tests.core.fakes import BOX, CPU1, CUSTOM0, BoxDevice
from tests.ops.running import Run
from tests.ops.samples import Bad
from tests.ops.shares import share
from tests.ops.test_records import cases_of, check_gradients, check_outputs, eagerly, for_each_case


@contextmanager
def placed(name, **options):
    context = runtime.Context(cpu_count=2, **options)
    context.add_device(BoxDevice())
    context.register_custom_device(LoggingDevice(log=len), CUSTOM0)
    with context, tf.device(name):
        yield


@functools.cache
def chosen(record):
    cases = [x for x in cases_of(record) if x.leading and not isinstance(x.sample, Bad)]
    return {case.key for case in share(cases, 3)}


def check(case, answer):
    """The outputs, once they and the first gradients are found right."""
    run = Run(tf, case)
    outputs = run.outputs(*run.inputs)
    check_outputs(run, case, answer, outputs)
    check_gradients(case, answer, "first", eagerly)
    return outputs


def in_scope_of(name):
    @for_each_case()
    def test(record, case, answer):
        if case.key in chosen(record):
            with placed(name):
                homes = {x.device for x in check(case, answer)}
            assert homes <= {name}, f"outputs on {homes}"

    return test


test_on_a_second_cpu = in_scope_of(CPU1)
test_on_a_users_physical_device = in_scope_of(BOX)
test_on_the_logging_device = in_scope_of(CUSTOM0)


@for_each_case()
def test_queued(record, case, answer):
    if case.key in chosen(record):
        with tf.experimental.async_scope():
            check(case, answer)


@for_each_case()
def test_on_the_short_paths_with_inputs_from_elsewhere(record, case, answer):
    """No scope is open, so only the inputs' class keeps an op off its short path."""
    for name in (BOX, CUSTOM0) if case.key in chosen(record) else ():
        with placed(name):
            run = Run(tf, case)
        check_outputs(run, case, answer, run.outputs(*run.inputs))


@pytest.mark.parametrize("name", [CPU1, BOX, CUSTOM0])
def test_the_inputs_of_these_tests_are_on_the_device(name):
    with placed(name):
        assert tf.constant(1).device == tf.Variable(1).device == name
