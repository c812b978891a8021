"""The workloads on several devices, in TensorFlow's API. `tf` is either TensorFlow or keenflow."""

import importlib

import numpy as np

from benchmarks import workloads
from benchmarks.case import Case
from benchmarks.engines.tf_api import mlp_loss

CPUS = [f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in range(2)]


def build(tf, workload, compiler):
    (cpu,) = tf.config.list_physical_devices("CPU")
    if tf.config.get_logical_device_configuration(cpu) is None:
        halves = [tf.config.LogicalDeviceConfiguration()] * len(CPUS)
        tf.config.set_logical_device_configuration(cpu, halves)
    match workload:
        case workloads.ParallelAdds():
            return _parallel_adds(tf, workload)
        case workloads.Mlp():
            return replicated_training(tf, tf.distribute.MirroredStrategy(CPUS), workload)


def _parallel_adds(tf, workload):
    # TensorFlow does not export its parallel device.
    hidden = "tensorflow.python.distribute.parallel_device.parallel_device"
    home = tf if hasattr(tf, "ParallelDevice") else importlib.import_module(hidden)
    device = home.ParallelDevice(CPUS)
    x, y = (device.pack([*map(tf.constant, parts)]) for parts in workload.inputs())

    def add():
        with device:
            total = x
            for _ in range(workload.count):
                total = total + y
        return device.unpack(total)

    return Case(add)


def replicated_training(tf, strategy, workload):
    """The replicas share the workload's batch evenly."""
    count = strategy.num_replicas_in_sync
    with strategy.scope():
        variables = [tf.Variable(array) for array in workload.parameters()]
    batch = strategy.experimental_distribute_values_from_function(
        lambda context: [
            tf.constant(np.split(array, count)[context.replica_id_in_sync_group])
            for array in workload.inputs()
        ]
    )

    def replica_step(*share):
        with tf.GradientTape() as tape:
            loss = mlp_loss(tf, variables, *share) / count
        own = tape.gradient(loss, variables)
        totals = tf.distribute.get_replica_context().all_reduce("SUM", own)
        for variable, total in zip(variables, totals, strict=True):
            variable.assign_sub(workloads.SGD_RATE * total)
        return loss

    @tf.function
    def step(*batch):
        return strategy.reduce("SUM", strategy.run(replica_step, batch), None)

    return Case(lambda: step(*batch), lambda: [variable.numpy() for variable in variables])
