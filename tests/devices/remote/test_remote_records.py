"""Every op's leading samples on a worker, where the client has only the shape rules to go by."""

import pytest

import keenflow as tf
from keenflow import runtime
from tests.devices.remote.clusters import W0
from tests.ops.running import Run
from tests.ops.test_records import agree, for_each_case


@pytest.fixture(scope="module")
def connected(client):
    context = runtime.Context()
    with context:
        tf.config.experimental_connect_to_cluster(client, workers=[0])
    yield context
    context.close()


@pytest.fixture(autouse=True)
def on_the_worker(connected):
    with connected, tf.device(W0):
        yield


@for_each_case()
def test_on_a_worker(record, case, answer):
    if case.leading:
        run = Run(tf, case)
        outputs = run.outputs(*run.inputs)
        agree(outputs, answer["outputs"], exact=case.sample.exact)
        assert [(x.device, x.shape) for x in outputs] == [(W0, x._value.shape) for x in outputs]
