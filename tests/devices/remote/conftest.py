import pytest

import keenflow as tf
from keenflow import runtime
from tests.devices.remote.clusters import started


@pytest.fixture(scope="package")
def client():
    with started(3) as client:
        yield client


@pytest.fixture
def context(request):
    context = runtime.Context(asynchronous=getattr(request, "param", False))
    with context:
        yield context
    context.close()


@pytest.fixture
def cluster(context, client):
    return tf.config.experimental_connect_to_cluster(client)
