"""Small Keras models, each with a batch, for the tests of saving. They import neither framework."""

import numpy as np


def filled(model):
    """The same weights everywhere, whatever the initializers draw."""
    generator = np.random.RandomState(0)
    for weight in model.trainable_weights:
        weight.assign(generator.uniform(-0.5, 0.5, tuple(weight.shape)).astype("float32"))
    return model


def _batch(*shape):
    return np.random.RandomState(1).uniform(-1, 1, shape).astype("float32")


def dense(keras):
    layers = keras.layers
    stack = [layers.Dense(4, "tanh"), layers.BatchNormalization(), layers.Dropout(0.5, seed=1)]
    return filled(keras.Sequential([keras.Input([3]), *stack, layers.Dense(2)])), _batch(5, 3)


def conv(keras):
    layers = keras.layers
    images = keras.Input([6, 6, 2])
    x = layers.MaxPooling2D()(layers.Conv2D(3, 3, padding="same", activation="relu")(images))
    x = layers.Dense(2, "softmax")(layers.Flatten()(layers.DepthwiseConv2D(2)(x)))
    return filled(keras.Model(images, x)), _batch(2, 6, 6, 2)


def lstm(keras):
    layers = keras.layers
    stack = [
        keras.Input([None], dtype="int32"),
        layers.Embedding(6, 3, mask_zero=True),
        layers.Bidirectional(layers.GRU(2, return_sequences=True)),
        layers.LSTM(2),
    ]
    return filled(keras.Sequential(stack)), np.int32([[1, 5, 2, 0], [3, 4, 0, 0]])


def text(keras):
    layers = keras.layers
    words = layers.TextVectorization(vocabulary=["the", "cat", "sat"], output_sequence_length=4)
    stack = [words, layers.Embedding(5, 2), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input([1], dtype="string"), *stack])
    return filled(model), np.array([[b"The cat sat."], [b"a cat"]], object)


def attention(keras):
    layers = keras.layers
    steps = keras.Input([3, 4])
    x = layers.LayerNormalization()(steps + layers.MultiHeadAttention(2, 2)(steps, steps))
    x = layers.Dense(2, "gelu")(layers.GlobalMaxPooling1D()(x))
    return filled(keras.Model(steps, x)), _batch(2, 3, 4)


MODELS = (dense, conv, lstm, text, attention)


def trained(keras, build, steps=1):
    """Each model has two outputs."""
    model, x = build(keras)
    model.compile(keras.optimizers.Adam(0.01, epsilon=0.01), "mse", run_eagerly=True)
    x = keras.ops.convert_to_tensor(x)
    for _ in range(steps):
        step(model, x)
    return model, x


def step(model, x):
    return np.float32(model.train_on_batch(x, np.ones((len(x), 2), "float32")))
