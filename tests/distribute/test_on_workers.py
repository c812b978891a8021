"""`MirroredStrategy` over Dask workers, between which gradients travel in buckets."""

import pytest

import keenflow as tf
from tests.devices.remote.clusters import started
from tests.distribute import training


@pytest.fixture(scope="module")
def client():
    with started(2) as client:
        yield client


@pytest.fixture
def devices(client):
    context = tf.runtime.Context()
    with context:
        yield tf.config.experimental_connect_to_cluster(client).devices
    context.close()


def test_two_workers_train_as_one_device_does(devices):
    strategy = tf.distribute.MirroredStrategy(devices)
    training.check_matches_one_device(strategy, training.reducing_gradients, "run in a function")


@pytest.mark.parametrize(("bytes_per_pack", "sizes"), [(0, [6]), (12, [3, 3]), (1, [1, 2, 3])])
def test_small_tensors_are_summed_together(devices, bytes_per_pack, sizes):
    summed = []

    def add(parts):
        summed.append(parts[0].shape.num_elements())
        return tf.add_n(parts)

    def step():
        values = [tf.fill([size], float(size)) for size in (1, 2, 3)]
        options = tf.distribute.experimental.CommunicationOptions(bytes_per_pack)
        return tf.distribute.get_replica_context().all_reduce("SUM", values, options)

    strategy = tf.distribute.MirroredStrategy(
        devices, tf.distribute.ReductionToOneDevice(None, add)
    )
    results = strategy.experimental_local_results(strategy.run(step))
    assert summed == sizes
    for device, totals in zip(devices, results, strict=True):
        assert [x.numpy().tolist() for x in totals] == [[2], [4, 4], [6, 6, 6]]
        assert {x.device for x in totals} == {device}
