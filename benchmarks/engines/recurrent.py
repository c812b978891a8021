"""An LSTM written as a loop in every framework. Only the one that is passed in gets imported."""

from benchmarks.engines import tf_api

# The loss is a mean over every output, so its gradients are small.
RATE = 1.0


def build(framework, workload, compiler):
    train = {"torch": _in_torch, "jax": _in_jax}.get(framework.__name__, _in_tf)
    return train(framework, workload, compiler)


def _cell(sigmoid, tanh, split, parameters, x, h, c):
    w, u, b = parameters
    i, f, g, o = split(x @ w + h @ u + b, 4, 1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def _in_tf(tf, workload, compiler):
    count = workload.steps

    def loss_of(tf, variables, x, y):
        rows, zeros = tf.TensorArray(x.dtype, count).unstack(x), tf.zeros(x.shape[1:])

        def turn(t, h, c, outputs):
            h, c = _cell(tf.sigmoid, tf.tanh, tf.split, variables, rows.read(t), h, c)
            return t + 1, h, c, outputs.write(t, h)

        start = (0, zeros, zeros, tf.TensorArray(x.dtype, count, element_shape=zeros.shape))
        *_, outputs = tf.while_loop(lambda t, *_: t < count, turn, start, maximum_iterations=count)
        return tf.reduce_mean(tf.square(outputs.stack() - y))

    return tf_api.sgd_training(tf, compiler, workload, loss_of, RATE)


def _in_torch(torch, workload, compiler):
    """`torch.compile` unrolls the loop."""
    from benchmarks.engines import torch_api

    def loss_of(parameters, x, y):
        h = c = torch.zeros(x.shape[1:])
        outputs = []
        for row in x.unbind():
            h, c = _cell(torch.sigmoid, torch.tanh, torch.chunk, parameters, row, h, c)
            outputs.append(h)
        return torch.nn.functional.mse_loss(torch.stack(outputs), y)

    return torch_api.sgd_training(compiler, workload, loss_of, RATE)


def _in_jax(jax, workload, compiler):
    from benchmarks.engines import jax_api

    jnp = jax.numpy

    def loss_of(parameters, x, y):
        def turn(state, row):
            h, c = _cell(jax.nn.sigmoid, jnp.tanh, jnp.split, parameters, row, *state)
            return (h, c), h

        zeros = jnp.zeros(x.shape[1:])
        return jnp.mean(jnp.square(jax.lax.scan(turn, (zeros, zeros), x)[1] - y))

    return jax_api.sgd_training(compiler, workload, loss_of, RATE)
