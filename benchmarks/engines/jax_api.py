"""The workloads in JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import workloads
from benchmarks.case import Case


def build(_framework, workload, compiler):
    stage = _staging(compiler)
    inputs = [jnp.asarray(array) for array in workload.inputs()]
    match workload:
        case workloads.SingleOp():
            return _single_op(workload.op, *inputs)
        case workloads.TapeChain():
            return _tape_chain(workload.links, *inputs)
        case workloads.TwoOpCall():
            return _two_op_call(stage, *inputs)
        case workloads.Mlp():
            optimizer = _adam if workload.adam else partial(_sgd, rate=workloads.SGD_RATE)
            return _training(stage, workload, inputs, _mlp_loss, optimizer)
        case workloads.Pinn():
            optimizer = partial(_sgd, rate=workloads.PINN_RATE)
            return _training(stage, workload, inputs, _pinn_loss, optimizer)


def sgd_training(compiler, workload, loss_of, rate):
    """`loss_of` takes the parameters, then the workload's inputs."""
    inputs = [jnp.asarray(array) for array in workload.inputs()]
    return _training(_staging(compiler), workload, inputs, loss_of, partial(_sgd, rate=rate))


def _staging(compiler):
    return jax.jit if compiler else lambda function, **_: function


def _single_op(op, x, y):
    calls = {
        "add": lambda: x + y,
        "scale": lambda: x * 1.5,
        "tanh": lambda: jnp.tanh(x),
        "matmul": lambda: jnp.matmul(x, y),
        "sum": lambda: jnp.sum(x),
    }
    return Case(calls[op], wait=jax.block_until_ready)


def _tape_chain(links, x, w, b):
    def total(x, w, b):
        for _ in range(links):
            x = jnp.tanh(x * w + b)
        return jnp.sum(x)

    gradients = jax.grad(total, argnums=(0, 1, 2))
    return Case(lambda: gradients(x, w, b), wait=jax.block_until_ready)


def _two_op_call(stage, x, y):
    @stage
    def multiply_add(x, y):
        return x * y + x

    return Case(lambda: np.asarray(multiply_add(x, y)))


def _training(stage, workload, inputs, loss_of, optimizer):
    parameters = [jnp.array(array) for array in workload.parameters()]
    state, update = optimizer(parameters)

    @partial(stage, donate_argnums=(0, 1))
    def step(parameters, state, *batch):
        loss, gradients = jax.value_and_grad(loss_of)(parameters, *batch)
        return *update(parameters, state, gradients), loss

    def run():
        nonlocal parameters, state
        parameters, state, loss = step(parameters, state, *inputs)
        return loss

    return Case(
        run,
        parameters=lambda: [np.array(parameter) for parameter in parameters],
        wait=lambda loss: jax.block_until_ready((loss, parameters)),
    )


def _network(parameters, activation, x):
    for index in range(0, len(parameters) - 2, 2):
        x = activation(x @ parameters[index] + parameters[index + 1])
    return x @ parameters[-2] + parameters[-1]


def _mlp_loss(parameters, features, labels):
    log_probabilities = jax.nn.log_softmax(_network(parameters, jax.nn.relu, features))
    return -jnp.mean(jnp.take_along_axis(log_probabilities, labels[:, None], axis=1))


def _pinn_loss(parameters, points, forcing, boundary):
    u = partial(_network, parameters, jnp.tanh)
    curvature = _derivative(_derivative(u))(points)
    return jnp.mean(jnp.square(curvature - forcing)) + jnp.mean(jnp.square(u(boundary)))


def _derivative(pointwise):
    # With one input dimension, forward mode is faster than nesting jax.grad.
    return lambda points: jax.jvp(pointwise, (points,), (jnp.ones_like(points),))[1]


def _sgd(_parameters, rate):
    def update(parameters, state, gradients):
        return jax.tree.map(lambda p, g: p - rate * g, parameters, gradients), state

    return (), update


def _adam(parameters):
    beta1, beta2 = workloads.ADAM_BETAS

    def update(parameters, state, gradients):
        steps, means, squares = state
        steps = steps + 1
        rate = workloads.ADAM_RATE / (1 - beta1**steps)
        correction = 1 / (1 - beta2**steps)
        means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, gradients)
        squares = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, squares, gradients)

        def moved(parameter, mean, square):
            spread = jnp.sqrt(square * correction) + workloads.ADAM_EPSILON
            return parameter - rate * mean / spread

        return jax.tree.map(moved, parameters, means, squares), (steps, means, squares)

    means = jax.tree.map(jnp.zeros_like, parameters)
    squares = jax.tree.map(jnp.zeros_like, parameters)
    return (jnp.zeros(()), means, squares), update
