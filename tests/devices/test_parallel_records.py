"""Every op's leading samples, and their gradients, on each component of a parallel device."""

import keenflow as tf
from keenflow import runtime
from tests.ops.running import Run
from tests.ops.test_records import agree, for_each_case


def components(device, tensors):
    """A list for each component. A gradient may be None."""
    parts = [[None] * 2 if x is None else device.unpack(x) for x in tensors]
    return [[part[place] for part in parts] for place in range(2)]


@for_each_case()
def test_on_a_parallel_device(record, case, answer):
    if not case.leading:
        return
    with runtime.Context(cpu_count=2), tf.ParallelDevice(["CPU:0", "CPU:1"]) as device:
        run = Run(tf, case)
        outputs = run.outputs(*run.inputs)
        for found in components(device, outputs):
            agree(found, answer["outputs"], exact=case.sample.exact)
        if answer.get("first") is not None:
            weights, run = run.weights(outputs, "first"), Run(tf, case)
            for found in components(device, run.first(weights, *run.inputs)):
                agree(found, answer["first"], scale=1.0, where="first gradient")
