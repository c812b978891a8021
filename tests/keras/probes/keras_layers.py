"""Preprocessing layers, and the networks of `keras.applications`."""

import numpy as np

from tests.keras import saved
from tests.ops.probes._composites import shown

_LINES = ["The cat sat.", "a cat, a hat, a cat", "", "Straße the end"]


def text(tf):
    found = []
    for options in (
        {},
        {"ragged": True},
        {"output_mode": "tf_idf", "ngrams": 2},
        {"output_mode": "multi_hot", "sparse": True, "max_tokens": 5},
        {"split": "character", "output_sequence_length": 6},
    ):
        layer = tf.keras.layers.TextVectorization(**options)
        layer.adapt(tf.data.Dataset.from_tensor_slices(_LINES).batch(3))
        mapped = tf.data.Dataset.from_tensors(_LINES[::-1]).map(layer)
        words = [str(word) for word in layer.get_vocabulary()]
        found.append([words, shown(tf, [layer(_LINES), *mapped])])
    return found


def features(tf):
    layers = tf.keras.layers
    words, numbers = np.array([["a", "c"], ["c", "z"]]), np.array([[1, 3], [3, 0]])
    reals = np.float32([[0.5, -1], [2, 7], [3, 1]])
    adapted = [
        (layers.StringLookup(), words),
        (layers.IntegerLookup(output_mode="count"), numbers),
        (layers.Normalization(), reals),
        (layers.Discretization(num_bins=3), reals),
    ]
    for layer, data in adapted:
        layer.adapt(data)
    others = [
        (layers.Hashing(7), tf.ragged.constant([["a", "b"], []])),
        (layers.Hashing(7, salt=3, output_mode="one_hot", sparse=True), words[0]),
        (layers.CategoryEncoding(4), numbers),
        (layers.HashedCrossing(11), (words[0], numbers[0])),
    ]
    return shown(tf, [layer(data) for layer, data in adapted + others])


def images(tf):
    layers = tf.keras.layers
    pixels = np.random.RandomState(0).uniform(0, 1, (2, 5, 6, 3)).astype("float32")
    chosen = [
        layers.Resizing(3, 4),
        layers.CenterCrop(3, 3),
        layers.Rescaling(2, -1),
        layers.RandomFlip(seed=1),
        layers.RandomRotation(0.2, seed=2),
        layers.RandomZoom(0.3, seed=3),
        layers.RandomTranslation(0.2, 0.2, seed=4),
        layers.RandomContrast(0.3, (0, 1), seed=5),
    ]
    return [layer(pixels) for layer in chosen]


def the_older_back_end_functions(tf):
    older, v = tf.keras.backend, tf.Variable(1.0)
    x = tf.reshape(tf.sin(tf.range(48.0)), [2, 4, 3, 2])
    rows, sparse = x[..., 0], tf.sparse.from_dense(tf.eye(2))
    tf.random.set_seed(1)
    return [
        older.ctc_batch_cost([[0, 1], [1, 0]], tf.nn.softmax(rows), [[4], [3]], [[2], [1]]),
        older.conv2d(x, x[:, :2, :2], padding="same", dilation_rate=(2, 1)),
        older.conv1d(rows, rows[:, :3], 2),
        older.gather(x, [1]),
        [tf.identity(f(v, 2.0)) for f in (older.update, older.update_add, older.update_sub)],
        older.in_top_k(rows[0], [0, 1, 2, 0], 2),
        tf.function(lambda x: older.gradients(x * x, [x]))(rows),
        older.random_normal_variable([2], 1, 2, seed=3).numpy(),
        older.random_uniform_variable([2], 1, 2, seed=3).numpy(),
        shown(tf, older.concatenate([sparse, sparse])),
        older.rnn(lambda x, state: (x + state[0], [x]), rows, [rows[:, 0]]),
    ]


def an_application(tf):
    model = tf.keras.applications.MobileNetV3Small(
        (32, 32, 3), 0.25, weights=None, classes=3, classifier_activation=None
    )
    pixels = np.random.RandomState(0).uniform(0, 255, (4, 32, 32, 3)).astype("float32")
    return saved.filled(model).predict(pixels, batch_size=1, verbose=0)
