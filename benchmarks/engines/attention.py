"""A transformer's parts in every framework. Only the one that is passed in gets imported."""

from benchmarks.case import Case
from benchmarks.engines import tf_api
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
    def norm(x, gain, bias):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + EPSILON) * gain + bias

    if isinstance(workload, NormalizedRows):
        inputs = [tf.constant(array) for array in workload.inputs()]
        staged = tf_api.staging(tf, compiler)
        rows = staged(lambda *given: tf.reduce_sum(tf.nn.gelu(norm(*given)), -1))
        return Case(lambda: rows(*inputs))

    def attend(qkv):
        q, k, v = tf.unstack(tf.transpose(tf.reshape(qkv, workload.split), [2, 0, 3, 1, 4]))
        weights = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * q.shape[-1] ** -0.5)
        return tf.reshape(tf.transpose(weights @ v, [0, 2, 1, 3]), workload.shape)

    def loss_of(tf, variables, x, y):
        return tf.reduce_mean(tf.square(_block(norm, attend, tf.nn.gelu, variables, x) - y))

    return tf_api.sgd_training(tf, compiler, workload, loss_of, RATE)


def _in_torch(torch, workload, compiler):
    from benchmarks.engines import torch_api

    functional = torch.nn.functional

    def norm(x, gain, bias):
        return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)

    if isinstance(workload, NormalizedRows):
        inputs = [torch.tensor(array) for array in workload.inputs()]
        rows = torch_api.staged(compiler, lambda *given: functional.gelu(norm(*given)).sum(-1))
        return Case(lambda: rows(*inputs))

    def attend(qkv):
        q, k, v = qkv.reshape(workload.split).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v)
        return attended.transpose(1, 2).reshape(workload.shape)

    def loss_of(parameters, x, y):
        return functional.mse_loss(_block(norm, attend, functional.gelu, parameters, x), y)

    return torch_api.sgd_training(compiler, workload, loss_of, RATE)


def _in_jax(jax, workload, compiler):
    from benchmarks.engines import jax_api

    jnp = jax.numpy

    def norm(x, gain, bias):
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + bias

    def gelu(x):
        return jax.nn.gelu(x, approximate=False)

    if isinstance(workload, NormalizedRows):
        inputs = [jnp.asarray(array) for array in workload.inputs()]
        rows = jax.jit(lambda *given: gelu(norm(*given)).sum(-1))
        return Case(lambda: rows(*inputs), wait=jax.block_until_ready)

    def attend(qkv):
        q, k, v = jnp.unstack(qkv.reshape(workload.split), axis=2)
        return jax.nn.dot_product_attention(q, k, v).reshape(workload.shape)

    def loss_of(parameters, x, y):
        return jnp.mean(jnp.square(_block(norm, attend, gelu, parameters, x) - y))

    return jax_api.sgd_training(compiler, workload, loss_of, RATE)
