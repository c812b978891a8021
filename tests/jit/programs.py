"""Training steps as users write them. Each maker gives `step(x, labels)` and its variables."""

import numpy as np

import keenflow as tf

WIDTH, HIDDEN, CLASSES = 6, 8, 3


def weights(*shapes):
    rng = np.random.default_rng(0)
    return [tf.Variable(rng.normal(0, 0.4, shape)) for shape in shapes]


def sgd(variables):
    def apply(gradients):
        for variable, gradient in zip(variables, gradients, strict=True):
            variable.assign_sub(0.05 * gradient)

    return apply


def clipped_momentum(variables):
    velocities = [tf.Variable(tf.zeros_like(v)) for v in variables]

    def apply(gradients):
        norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(g) for g in gradients]))
        for variable, velocity, gradient in zip(variables, velocities, gradients, strict=True):
            velocity.assign(
                0.9 * velocity + tf.clip_by_value(gradient / tf.maximum(norm, 1), -1, 1)
            )
            variable.assign_sub(0.05 * velocity)

    return apply


def adam(variables):
    moments = [[tf.Variable(tf.zeros_like(v)) for _ in range(2)] for v in variables]
    count = tf.Variable(0, dtype=tf.int64)

    def apply(gradients):
        time = tf.cast(count.assign_add(1), tf.float64)
        rate = 0.01 * tf.sqrt(1 - 0.999**time) / (1 - 0.9**time)
        for variable, (mean, square), gradient in zip(variables, moments, gradients, strict=True):
            mean.assign_add((gradient - mean) * 0.1)
            square.assign_add((tf.square(gradient) - square) * 0.001)
            variable.assign_sub(rate * mean / (tf.sqrt(square) + 1e-7))

    return apply


def training(loss_of, optimizer, variables):
    apply = optimizer(variables)

    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(x, labels)
        apply(tape.gradient(loss, variables))
        return loss

    return step, variables


def cross_entropy(labels, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def classifier(optimizer, between=tf.identity):
    first, bias, second = variables = weights((WIDTH, HIDDEN), HIDDEN, (HIDDEN, CLASSES))
    correct = tf.Variable(0.0)

    def loss(x, labels):
        logits = between(tf.nn.relu(x @ first + bias)) @ second
        hits = tf.equal(tf.argmax(logits, 1, tf.int32), labels)
        correct.assign_add(tf.reduce_mean(tf.cast(hits, tf.float32)))
        targets = tf.one_hot(labels, CLASSES, dtype=tf.float64)
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))

    return training(loss, optimizer, variables)[0], [*variables, correct]


def dropout(x):
    return tf.where(tf.random.uniform(tf.shape(x), seed=1) < 0.8, x / 0.8, tf.zeros_like(x))


def recurrent():
    feed, loop, out = variables = weights((2, HIDDEN), (HIDDEN, 2 * HIDDEN), (HIDDEN, CLASSES))

    def loss(x, labels):
        state = tf.zeros([tf.shape(x)[0], HIDDEN], x.dtype)
        for item in tf.unstack(tf.reshape(x, [-1, WIDTH // 2, 2]), axis=1):
            gate, update = tf.split(state @ loop, 2, 1)
            state += tf.sigmoid(gate) * (tf.tanh(item @ feed + update) - state)
        return cross_entropy(labels, state @ out)

    return training(loss, clipped_momentum, variables)


def attention():
    *projections, out = variables = weights(*[(2, HIDDEN)] * 3, (HIDDEN, CLASSES))

    def loss(x, labels):
        tokens = tf.reshape(x, [tf.shape(x)[0], WIDTH // 2, 2])
        query, key, value = (
            tf.transpose(tf.reshape(tokens @ w, [-1, WIDTH // 2, 2, HIDDEN // 2]), [0, 2, 1, 3])
            for w in projections
        )
        mixed = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 2) @ value
        mixed = tf.reshape(tf.reduce_mean(mixed, 2), [-1, HIDDEN])
        centred = mixed - tf.reduce_mean(mixed, -1, keepdims=True)
        scale = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + 1e-3)
        return cross_entropy(labels, (centred * scale) @ out)

    return training(loss, sgd, variables)


def poisson():
    first, bias, second = variables = weights((2, HIDDEN), HIDDEN, (HIDDEN, 1))

    def loss(x, labels):
        points = x[:, :2]
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(points)
            with tf.GradientTape() as inner:
                inner.watch(points)
                u = tf.sin(points @ first + bias) @ second
            slopes = tf.unstack(inner.gradient(u, points), axis=1)
        laplacian = sum(outer.gradient(s, points)[:, axis] for axis, s in enumerate(slopes))
        return tf.reduce_mean((laplacian + tf.reduce_prod(tf.sin(points), 1)) ** 2)

    return training(loss, sgd, variables)


def adam_classifier():
    return classifier(adam)


PROGRAMS = [adam_classifier, recurrent, attention, poisson]
