"""`python -m benchmarks.networks.export NAME FOLDER` saves a Keras application with random weights.

It prints the floating-point operations of the model's direct products for one image.
"""

import math
import sys

import keras
import numpy as np


def export(name, folder):
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None)
    # With the initial statistics, activations fade until every class is equally likely, and the
    # engines would agree whatever they computed.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    images = np.random.default_rng(0).standard_normal((4, *model.input_shape[1:]), np.float32)
    model(images, training=True)
    model.export(folder, verbose=False)
    products = (layer for layer in model.layers if hasattr(layer, "kernel"))
    return sum(2 * math.prod((*x.kernel.shape, *x.output.shape[1:-1])) for x in products)


if __name__ == "__main__":
    print(export(*sys.argv[1:]))
