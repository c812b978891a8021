"""Keras's files, checkpoints of its objects, and its models as SavedModels."""

import tempfile

import numpy as np

from tests.keras import saved
from tests.probing import attempt


def _values(variables):
    return [variable.numpy() for variable in variables]


def a_keras_file_has_the_weights_and_the_optimizer(tf):
    model, x = saved.trained(tf.keras, saved.conv)
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        model.save_weights(f"{folder}/model.weights.h5")
        loaded = tf.keras.models.load_model(f"{folder}/model.keras")
        fresh, _ = saved.trained(tf.keras, saved.conv, steps=0)
        fresh.optimizer.build(fresh.trainable_variables)
        fresh.load_weights(f"{folder}/model.weights.h5")
    return [(saved.step(each, x), each(x)) for each in (model, loaded, fresh)]


def a_checkpoint_waits_for_the_optimizers_variables(tf):
    model, x = saved.trained(tf.keras, saved.dense)
    fresh, _ = saved.trained(tf.keras, saved.dense, steps=0)
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(model=model, optimizer=model.optimizer).save(f"{folder}/c")
        status = tf.train.Checkpoint(model=fresh, optimizer=fresh.optimizer).restore(path)
        early = attempt(status.assert_consumed)
        fresh.optimizer.build(fresh.trainable_variables)
        status.assert_consumed()
        return tf.train.list_variables(path), early, fresh(x), _values(fresh.optimizer.variables)


def exported_models(tf):
    found = {}
    for build in saved.MODELS:
        model, x = build(tf.keras)
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder, verbose=False)
            loaded = tf.saved_model.load(folder)
            keys = tf.train.list_variables(f"{folder}/variables/variables")
        found[build.__name__] = loaded.serve(x), sorted(loaded.signatures), keys
    return found


def a_model_is_saved_with_its_default_signature(tf):
    model, x = saved.trained(tf.keras, saved.dense)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(model, folder)
        loaded = tf.saved_model.load(folder)
        keys = tf.train.list_variables(f"{folder}/variables/variables")
    return loaded.signatures["serving_default"](inputs=x), loaded.optimizer._iterations, keys


def an_exported_model_is_trained_as_a_layer(tf):
    keras = tf.keras
    model, x = saved.conv(keras)
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        outer = keras.Sequential([keras.layers.TFSMLayer(folder)])
    outer.compile(keras.optimizers.SGD(0.5), "mse")
    return [saved.step(outer, x) for _ in range(3)], outer(x), len(outer.trainable_weights)


def an_archive_takes_a_function_that_has_been_called(tf):
    model, x = saved.dense(tf.keras)
    function = tf.function(lambda x, training=False: model(x, training=training))
    archive = tf.keras.export.ExportArchive()
    archive.track(model)
    early = attempt(archive.add_endpoint, "call", function)
    function(x)
    function(x, training=True)
    archive.add_endpoint("call", function)
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        loaded = tf.saved_model.load(folder)
    return early, loaded.call(x), loaded.call(x, training=True), loaded.call(x, training=True)


def a_keras_variable_is_passed_to_a_function_by_value(tf):
    variable = tf.keras.Variable(np.float32([1, 2]))
    double = tf.function(lambda x: (2 * x, isinstance(x, tf.Tensor)))
    found = []
    for _ in range(4):
        variable.assign_add(np.float32([1, 1]))
        found.append(double(variable))
    with tf.GradientTape() as tape:
        y, _ = double(variable)
    return found, tape.gradient(y, variable), double.experimental_get_tracing_count()


def a_view_lists_what_a_root_leads_to(tf):
    class Root(tf.Module):
        @tf.function
        def f(self):
            return 1

    root = Root()
    root.inner = tf.Module()
    root.a = root.inner.again = tf.Variable(1.0)
    root.inner.more = [tf.Variable(2.0)]
    view = tf.train.TrackableView(root)
    values = [x for x in view.descendants() if isinstance(x, tf.Variable)]
    names = [sorted(view.children(root)), sorted(view.children(root, "savedmodel"))]
    return view.root is root, len(view.descendants()), values, names
