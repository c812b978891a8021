"""Writes or reads each kind of file of Keras's models, on either framework.

python -m tests.keras.exchanging keenflow|tensorflow write|read FOLDER

Both leave what they computed in FOLDER/write.npz or FOLDER/read.npz, under the same names.
"""

import importlib
import sys

import numpy as np

from tests.keras import saved


def _state(tf, optimizer):
    return tf.concat([tf.reshape(tf.cast(x, "float32"), [-1]) for x in optimizer.variables], 0)


def write(tf, build, stem):
    model, x = saved.trained(tf.keras, build)
    model.save(f"{stem}.keras")
    model.save_weights(f"{stem}.weights.h5")
    tf.train.Checkpoint(model=model).write(f"{stem}.checkpoint")
    model.export(f"{stem}.exported", verbose=False)
    tf.saved_model.save(model, f"{stem}.saved")
    with tf.GradientTape() as tape:
        y = model(x)
        loss = tf.reduce_sum(y * y)
    gradient = tf.linalg.global_norm(tape.gradient(loss, model.trainable_variables))
    outputs = dict.fromkeys(["keras", "weights", "checkpoint", "exported", "saved", "layer"], y)
    return outputs | {"gradient": gradient, "optimizer": _state(tf, model.optimizer)}


def read(tf, build, stem):
    keras = tf.keras
    model, x = saved.trained(keras, build, steps=0)
    found = {"keras": keras.models.load_model(f"{stem}.keras")(x)}
    model.load_weights(f"{stem}.weights.h5")
    found["weights"] = model(x)

    model, x = saved.trained(keras, build, steps=0)
    status = tf.train.Checkpoint(model=model).read(f"{stem}.checkpoint")
    found["checkpoint"] = model(x)
    model.optimizer.build(model.trainable_variables)
    status.assert_consumed()
    found["optimizer"] = _state(tf, model.optimizer)

    exported, whole = tf.saved_model.load(f"{stem}.exported"), tf.saved_model.load(f"{stem}.saved")
    with tf.GradientTape() as tape:
        y = found["exported"] = exported.serve(x)
        loss = tf.reduce_sum(y * y)
    gradients = tape.gradient(loss, list(exported.trainable_variables))
    found["gradient"] = tf.linalg.global_norm(gradients)
    found["saved"] = whole.signatures["serving_default"](inputs=x)["output_0"]
    found["layer"] = keras.layers.TFSMLayer(f"{stem}.exported")(x)
    return found


if __name__ == "__main__":
    framework, action, folder = sys.argv[1:]
    tf, act = importlib.import_module(framework), {"write": write, "read": read}[action]
    results = {
        f"{build.__name__}: {name}": value.numpy()
        for build in saved.MODELS
        for name, value in act(tf, build, f"{folder}/{build.__name__}").items()
    }
    np.savez(f"{folder}/{action}.npz", **results)
