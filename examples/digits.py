"""Train a classifier on scikit-learn's handwritten digits, with a compiled training step."""

import statistics
import sys
import time
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import keenflow as tf

LAYER_WIDTHS = (64, 128, 10)
BATCH_SIZE = 32
EPOCHS = 30
LEARNING_RATE = 0.05
MOMENTUM = 0.9
REQUIRED_ACCURACY = 0.96
SEED = 0


class Classifier:
    """A multilayer perceptron that learns by gradient descent with momentum."""

    def __init__(self):
        self.layers = [
            (
                tf.Variable(tf.random.normal([fan_in, fan_out], stddev=(2 / fan_in) ** 0.5)),
                tf.Variable(tf.zeros([fan_out])),
            )
            for fan_in, fan_out in pairwise(LAYER_WIDTHS)
        ]
        self.parameters = [parameter for layer in self.layers for parameter in layer]
        self.velocities = [tf.Variable(tf.zeros_like(parameter)) for parameter in self.parameters]

    def logits(self, images):
        activations = images
        for weights, bias in self.layers[:-1]:
            activations = tf.nn.relu(activations @ weights + bias)
        weights, bias = self.layers[-1]
        return activations @ weights + bias

    def train_step(self, images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.logits(images))
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, self.parameters)
        for parameter, velocity, gradient in zip(
            self.parameters, self.velocities, gradients, strict=True
        ):
            velocity.assign(MOMENTUM * velocity + gradient)
            parameter.assign_sub(LEARNING_RATE * velocity)
        return loss

    def accuracy(self, images, labels):
        predictions = tf.argmax(self.logits(tf.constant(images)), axis=1)
        return float(np.mean(predictions.numpy() == labels))


def shuffled_batches(images, labels, rng):
    """Yield one epoch of full batches."""
    order = rng.permutation(len(images))
    for start in range(0, len(order) - BATCH_SIZE + 1, BATCH_SIZE):
        rows = order[start : start + BATCH_SIZE]
        yield tf.constant(images[rows]), tf.constant(labels[rows])


def microseconds_per_step(step, batches):
    """Time whole epochs and take the median, which leaves out tracing and compiling."""
    epoch_seconds = []
    for _ in range(15):
        start = time.perf_counter()
        for images, labels in batches:
            step(images, labels)
        epoch_seconds.append(time.perf_counter() - start)
    return 1e6 * statistics.median(epoch_seconds) / len(batches)


def main():
    tf.random.set_seed(SEED)
    rng = np.random.default_rng(SEED)
    images, labels = load_digits(return_X_y=True)
    images = (images / images.max()).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.25, stratify=labels, random_state=SEED
    )
    print(f"Training on {len(train_images)} images, with {len(test_images)} held out")

    model = Classifier()
    train_step = tf.function(model.train_step)
    for epoch in range(1, EPOCHS + 1):
        batches = shuffled_batches(train_images, train_labels, rng)
        loss = np.mean([train_step(*batch).numpy() for batch in batches])
        if epoch == 1 or epoch % 3 == 0:
            accuracy = model.accuracy(test_images, test_labels)
            print(f"  epoch {epoch:2}/{EPOCHS}   loss {loss:.4f}   held out {accuracy:.1%}")

    accuracy = model.accuracy(test_images, test_labels)
    print(f"Held-out accuracy: {accuracy:.1%}")

    batches = list(shuffled_batches(train_images, train_labels, rng))
    eager = microseconds_per_step(model.train_step, batches)
    compiled = microseconds_per_step(train_step, batches)
    print(f"Eager step:    {eager:7.1f} µs")
    print(f"Compiled step: {compiled:7.1f} µs ({eager / compiled:.1f} times as fast)")

    if accuracy < REQUIRED_ACCURACY:
        sys.exit(f"The accuracy is below the required {REQUIRED_ACCURACY:.0%}")


if __name__ == "__main__":
    main()
