"""The demo's classifier under a strategy, held to the same training on one device."""

import numpy as np

import keenflow as tf
from tests.devices.digits import batches, demo, new_model


def reducing_gradients(strategy):
    """The usual way: the replicas sum their gradients, then each updates its own copies."""
    with strategy.scope():
        model = new_model()

    def step(images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model.logits(images))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=demo()["BATCH_SIZE"])
        own = tape.gradient(loss, model.parameters)
        totals = tf.distribute.get_replica_context().all_reduce("SUM", own)
        for parameter, velocity, total in zip(
            model.parameters, model.velocities, totals, strict=True
        ):
            velocity.assign(demo()["MOMENTUM"] * velocity + total)
            parameter.assign_sub(demo()["LEARNING_RATE"] * velocity)
        return loss

    return model, step, "SUM"


def averaging_writes(strategy):
    """The demo's own step, on variables that average what the replicas write."""

    def averaged(next_creator, **settings):
        return next_creator(**settings | {"aggregation": tf.VariableAggregation.MEAN})

    with strategy.scope(), tf.variable_creator_scope(averaged):
        model = new_model()
    return model, model.train_step, "MEAN"


def _eager(strategy, step):
    return lambda *batch: strategy.run(step, batch)


STAGINGS = {
    "eager": _eager,
    "run in a function": lambda strategy, step: tf.function(_eager(strategy, step)),
    "run of a function": lambda strategy, step: _eager(strategy, tf.function(step)),
}
METHODS = (reducing_gradients, averaging_writes)


def shares(strategy, array):
    def share(context):
        parts = np.split(array, context.num_replicas_in_sync)
        return tf.constant(parts[context.replica_id_in_sync_group])

    return strategy.experimental_distribute_values_from_function(share)


def check_matches_one_device(strategy, method, staging):
    alone = new_model()
    initial = [parameter.numpy() for parameter in alone.parameters]
    wanted = [float(alone.train_step(*map(tf.constant, batch))) for batch in batches()]

    model, step, reduce_op = method(strategy)
    run = STAGINGS[staging](strategy, step)
    losses = [run(*[shares(strategy, array) for array in batch]) for batch in batches()]

    losses = [float(strategy.reduce(reduce_op, loss, None)) for loss in losses]
    np.testing.assert_allclose(losses, wanted, rtol=1e-5)
    for start, single, mirrored in zip(initial, alone.parameters, model.parameters, strict=True):
        copies = strategy.gather(strategy.run(lambda v=mirrored: v[None]), 0).numpy()
        assert len(copies) == strategy.num_replicas_in_sync
        assert len({copy.tobytes() for copy in copies}) == 1
        assert np.abs(single.numpy() - start).max() > 1e-2
        np.testing.assert_allclose(copies[0], single.numpy(), atol=1e-5)
