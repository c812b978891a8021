"""An LSTM written as a loop in every framework. Only the one that is passed in gets imported."""

import numpy as np

from benchmarks.case import Case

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
    variables = [tf.Variable(array) for array in workload.parameters()]
    inputs = [tf.constant(array) for array in workload.inputs()]
    count = workload.steps

    def step(x, y):
        rows, zeros = tf.TensorArray(x.dtype, count).unstack(x), tf.zeros(x.shape[1:])

        def turn(t, h, c, outputs):
            h, c = _cell(tf.sigmoid, tf.tanh, tf.split, variables, rows.read(t), h, c)
            return t + 1, h, c, outputs.write(t, h)

        with tf.GradientTape() as tape:
            start = (0, zeros, zeros, tf.TensorArray(x.dtype, count, element_shape=zeros.shape))
            *_, outputs = tf.while_loop(
                lambda t, *_: t < count, turn, start, maximum_iterations=count
            )
            loss = tf.reduce_mean(tf.square(outputs.stack() - y))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(RATE * gradient)
        return loss

    run = tf.function(step, jit_compile=compiler == "xla" or None)
    return Case(lambda: run(*inputs), lambda: [variable.numpy() for variable in variables])


def _in_torch(torch, workload, compiler):
    """`torch.compile` unrolls the loop."""
    parameters = [torch.tensor(array, requires_grad=True) for array in workload.parameters()]
    inputs = [torch.tensor(array) for array in workload.inputs()]

    def loss_of(x, y):
        h = c = torch.zeros(x.shape[1:])
        outputs = []
        for row in x.unbind():
            h, c = _cell(torch.sigmoid, torch.tanh, torch.chunk, parameters, row, h, c)
            outputs.append(h)
        return torch.nn.functional.mse_loss(torch.stack(outputs), y)

    if compiler:
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, fullgraph=True, dynamic=False)

    def step():
        loss = loss_of(*inputs)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.sub_(gradient, alpha=RATE)
        return loss.detach()

    return Case(step, lambda: [parameter.detach().numpy().copy() for parameter in parameters])


def _in_jax(jax, workload, compiler):
    jnp = jax.numpy
    parameters = [jnp.array(array) for array in workload.parameters()]
    inputs = [jnp.asarray(array) for array in workload.inputs()]

    def loss_of(parameters, x, y):
        def turn(state, row):
            h, c = _cell(jax.nn.sigmoid, jnp.tanh, jnp.split, parameters, row, *state)
            return (h, c), h

        zeros = jnp.zeros(x.shape[1:])
        return jnp.mean(jnp.square(jax.lax.scan(turn, (zeros, zeros), x)[1] - y))

    def step(parameters, *batch):
        loss, gradients = jax.value_and_grad(loss_of)(parameters, *batch)
        return jax.tree.map(lambda p, g: p - RATE * g, parameters, gradients), loss

    staged = jax.jit(step, donate_argnums=0)

    def run():
        nonlocal parameters
        parameters, loss = staged(parameters, *inputs)
        return loss

    return Case(
        run,
        parameters=lambda: [np.array(parameter) for parameter in parameters],
        wait=lambda loss: jax.block_until_ready((loss, parameters)),
    )
