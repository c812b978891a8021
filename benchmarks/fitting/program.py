"""An ordinary Keras program. After each epoch it prints its time and loss, and waits for a line."""

import os
import sys
import time

import numpy as np


def mlp(layers, random):
    hidden = [layers.Dense(256, activation="relu"), layers.Dense(128, activation="relu")]
    return random.standard_normal((60_000, 784), np.float32), 128, hidden


def convnet(layers, random):
    hidden = [
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
    ]
    return random.standard_normal((10_000, 28, 28, 1), np.float32), 128, hidden


def lstm(layers, random):
    hidden = [layers.Embedding(5_000, 32), layers.LSTM(64)]
    return random.integers(0, 5_000, (5_000, 80), np.int32), 32, hidden


def main(name, engine):
    os.environ["KERAS_BACKEND"] = "tensorflow" if engine == "keenflow" else engine
    if engine == "keenflow":
        import keenflow

        keenflow.alias_tensorflow()
    import keras

    class Turns(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            self.start = time.perf_counter()

        def on_epoch_end(self, epoch, logs):
            print(float(logs["loss"]), time.perf_counter() - self.start, flush=True)
            self.model.stop_training = not sys.stdin.readline()

    random = np.random.default_rng(0)
    x, batch, hidden = globals()[name](keras.layers, random)
    y = np.argmax(x.reshape(len(x), -1)[:, -10:], axis=1).astype(np.int32)
    source = keras.Input(x.shape[1:], dtype=x.dtype.name)
    model = keras.Sequential([source, *hidden, keras.layers.Dense(10, activation="softmax")])
    model.set_weights([random.normal(0, 0.05, w.shape) for w in model.get_weights()])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, batch, epochs=1_000, shuffle=False, verbose=0, callbacks=[Turns()])


if __name__ == "__main__":
    main(*sys.argv[1:])
