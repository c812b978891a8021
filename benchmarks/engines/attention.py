"""A transformer's parts in every framework. Only the one that is passed in gets imported."""

import numpy as np

from benchmarks.case import Case
from benchmarks.networks.workloads import NormalizedRows

RATE = 0.05
EPSILON = 1e-5


def build(framework, workload, compiler):
    make = {"torch": _in_torch, "jax": _in_jax}.get(framework.__name__, _in_tf)
    return make(framework, workload, compiler)


def _block(norm, attend, gelu, parameters, x):
    gain_1, bias_1, w_qkv, w_out, gain_2, bias_2, w_up, b_up, w_down, b_down = parameters
    x = x + attend(norm(x, gain_1, bias_1) @ w_qkv) @ w_out
    return x + gelu(norm(x, gain_2, bias_2) @ w_up + b_up) @ w_down + b_down


def _in_tf(tf, workload, compiler):
    inputs = [tf.constant(array) for array in workload.inputs()]
    staged = tf.function(jit_compile=compiler == "xla" or None)

    def norm(x, gain, bias):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + EPSILON) * gain + bias

    if isinstance(workload, NormalizedRows):
        rows = staged(lambda *given: tf.reduce_sum(tf.nn.gelu(norm(*given)), -1))
        return Case(lambda: rows(*inputs))

    variables = [tf.Variable(array) for array in workload.parameters()]

    def attend(qkv):
        q, k, v = tf.unstack(tf.transpose(tf.reshape(qkv, workload.split), [2, 0, 3, 1, 4]))
        weights = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * q.shape[-1] ** -0.5)
        return tf.reshape(tf.transpose(weights @ v, [0, 2, 1, 3]), workload.shape)

    @staged
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(_block(norm, attend, tf.nn.gelu, variables, x) - y))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(RATE * gradient)
        return loss

    return Case(lambda: step(*inputs), lambda: [variable.numpy() for variable in variables])


def _in_torch(torch, workload, compiler):
    functional = torch.nn.functional
    inputs = [torch.tensor(array) for array in workload.inputs()]

    def staged(function):
        if not compiler:
            return function
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, dynamic=False)

    def norm(x, gain, bias):
        return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)

    if isinstance(workload, NormalizedRows):
        rows = staged(lambda *given: functional.gelu(norm(*given)).sum(-1))
        return Case(lambda: rows(*inputs))

    parameters = [torch.tensor(array, requires_grad=True) for array in workload.parameters()]

    def attend(qkv):
        q, k, v = qkv.reshape(workload.split).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v)
        return attended.transpose(1, 2).reshape(workload.shape)

    @staged
    def loss_of(x, y):
        return functional.mse_loss(_block(norm, attend, functional.gelu, parameters, x), y)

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
    inputs = [jnp.asarray(array) for array in workload.inputs()]

    def norm(x, gain, bias):
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + bias

    def gelu(x):
        return jax.nn.gelu(x, approximate=False)

    if isinstance(workload, NormalizedRows):
        rows = jax.jit(lambda *given: gelu(norm(*given)).sum(-1))
        return Case(lambda: rows(*inputs), wait=jax.block_until_ready)

    parameters = [jnp.array(array) for array in workload.parameters()]

    def attend(qkv):
        q, k, v = jnp.unstack(qkv.reshape(workload.split), axis=2)
        return jax.nn.dot_product_attention(q, k, v).reshape(workload.shape)

    def loss_of(parameters, x, y):
        return jnp.mean(jnp.square(_block(norm, attend, gelu, parameters, x) - y))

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
