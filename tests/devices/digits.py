"""The demo's classifier, trained on one device and on the replicas of a parallel device."""

import functools
import runpy
from pathlib import Path

import numpy as np

import keenflow as tf

STEPS = 12


@functools.cache
def demo():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))


def batches():
    images, labels = demo()["load_digits"](return_X_y=True)
    size = demo()["BATCH_SIZE"]
    images = (images / images.max()).astype(np.float32)
    return [(images[i * size :][:size], labels[i * size :][:size]) for i in range(STEPS)]


def new_model():
    """A seed gives every device the same initial weights."""
    tf.random.set_seed(demo()["SEED"])
    try:
        return demo()["Classifier"]()
    finally:
        tf.random.set_seed(None)


def all_reduce(x, size=2, instance=1, merge_op="Add", final_op="Id"):
    return tf.raw_ops.CollectiveReduceV2(
        input=x,
        group_size=size,
        group_key=size,
        instance_key=instance,
        ordering_token=[],
        merge_op=merge_op,
        final_op=final_op,
    )


def replica_step(model, images, labels):
    """The demo's step on one of two halves of the batch, with the gradients averaged."""
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model.logits(images))
        loss = tf.reduce_mean(losses)
    gradients = tape.gradient(loss, model.parameters)
    updates = zip(model.parameters, model.velocities, gradients, strict=True)
    for instance, (parameter, velocity, gradient) in enumerate(updates):
        mean = all_reduce(gradient, instance=instance, final_op="Div")
        velocity.assign(demo()["MOMENTUM"] * velocity + mean)
        parameter.assign_sub(demo()["LEARNING_RATE"] * velocity)
    return loss


def halves(device, batch):
    return [device.pack([*map(tf.constant, np.split(array, 2))]) for array in batch]


def check_two_replicas_match_one_device(components, wrap):
    alone = new_model()
    initial = [parameter.numpy() for parameter in alone.parameters]
    wanted = [float(alone.train_step(*map(tf.constant, batch))) for batch in batches()]

    device = tf.ParallelDevice(components)
    with device:
        model = new_model()
    step = wrap(functools.partial(replica_step, model))
    losses = []
    for batch in batches():
        inputs = halves(device, batch)
        with device:
            losses.append(np.mean([float(x) for x in device.unpack(step(*inputs))]))

    np.testing.assert_allclose(losses, wanted, rtol=1e-5)
    for start, single, mirrored in zip(initial, alone.parameters, model.parameters, strict=True):
        first, second = device.unpack(mirrored)
        assert (first.device, second.device) == device.components
        assert first.numpy().tobytes() == second.numpy().tobytes()
        assert np.abs(single.numpy() - start).max() > 1e-2
        np.testing.assert_allclose(first.numpy(), single.numpy(), atol=1e-5)
