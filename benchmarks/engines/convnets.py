"""The convolutional networks in every framework. Only the one that is passed in gets imported."""

from functools import partial

import numpy as np

from benchmarks.case import Case
from benchmarks.engines import tf_api
from benchmarks.networks.workloads import SavedNetwork
from benchmarks.workloads import SGD_RATE


def build(framework, workload, compiler):
    if isinstance(workload, SavedNetwork):
        load = _in_openvino if framework.__name__ == "openvino" else _loaded
        return load(framework, workload.folder, *workload.inputs())
    train = {"torch": _in_torch, "jax": _in_jax}.get(framework.__name__, _in_tf)
    return train(framework, workload, compiler)


def _loaded(tf, folder, image):
    model, image = tf.saved_model.load(folder), tf.constant(image)
    return Case(lambda: model.serve(image))


def _in_openvino(openvino, folder, image):
    core = openvino.Core()
    model = core.read_model(folder)
    model.reshape(list(image.shape))
    # It would otherwise use bfloat16 on the processors that have it.
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return Case(lambda: request.infer([image], share_inputs=True)[0])


def _in_tf(tf, workload, compiler):
    def loss_of(tf, variables, x, labels):
        for w, b in (variables[:2], variables[2:4]):
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME"), b))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        logits = tf.reshape(x, [workload.batch, -1]) @ variables[4] + variables[5]
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    return tf_api.sgd_training(tf, compiler, workload, loss_of, SGD_RATE)


def _in_torch(torch, workload, compiler):
    """Images and filters are stored with their channels last, which is the faster on a CPU."""
    from benchmarks.engines import torch_api

    functional, last = torch.nn.functional, torch.channels_last
    parameters = [torch.tensor(array) for array in workload.parameters()]
    for place in (0, 2):
        parameters[place] = parameters[place].permute(3, 2, 0, 1).contiguous(memory_format=last)
    parameters[4] = parameters[4].T.contiguous()
    images, labels = map(torch.tensor, workload.inputs())
    images = images.permute(0, 3, 1, 2)

    def loss_of(parameters, x):
        for w, b in (parameters[:2], parameters[2:4]):
            x = functional.max_pool2d(torch.relu(functional.conv2d(x, w, b, padding=1)), 2)
        logits = functional.linear(x.permute(0, 2, 3, 1).flatten(1), *parameters[4:])
        return functional.cross_entropy(logits, labels)

    def current():
        arrays = [parameter.numpy(force=True) for parameter in parameters]
        return [(x.transpose(2, 3, 1, 0) if x.ndim == 4 else x.T).copy() for x in arrays]

    optimizer = partial(torch_api.sgd, rate=SGD_RATE)
    step = torch_api.training_step(compiler, loss_of, parameters, optimizer)
    return Case(lambda: step(images), current)


def _in_jax(jax, workload, compiler):
    from benchmarks.engines import jax_api

    jnp, lax = jax.numpy, jax.lax
    layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)

    def loss_of(parameters, x, labels):
        for w, b in (parameters[:2], parameters[2:4]):
            x = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
            x = lax.reduce_window(jax.nn.relu(x + b), -np.inf, lax.max, window, window, "VALID")
        scores = jax.nn.log_softmax(x.reshape(len(x), -1) @ parameters[4] + parameters[5])
        return -jnp.mean(jnp.take_along_axis(scores, labels[:, None], axis=1))

    return jax_api.sgd_training(compiler, workload, loss_of, SGD_RATE)
