"""Fits models of several kinds, so that the log shows how their steps were compiled."""

import numpy as np

import keenflow as tf

layers, optimizers = tf.keras.layers, tf.keras.optimizers


def fit(shape, dtype, optimizer, *stack):
    head = [layers.Flatten(), layers.Dense(3, "softmax")]
    model = tf.keras.Sequential([tf.keras.Input(shape, dtype=dtype), *stack, *head])
    metrics = ["accuracy", "sparse_top_k_categorical_accuracy"]
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=metrics)
    model.fit(np.ones((12, *shape), dtype), np.arange(12) % 3, 4, verbose=0)


accumulating = optimizers.LossScaleOptimizer(optimizers.Adam(gradient_accumulation_steps=2))
fit([5], "float32", accumulating, layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.1))
fit([6, 6, 2], "float32", optimizers.SGD(clipnorm=1), layers.Conv2D(4, 3), layers.MaxPooling2D())
fit([4], "int32", "adam", layers.Embedding(3, 4, mask_zero=True), layers.LSTM(4))
