"""SavedModels of both versions."""

import collections
import gc

import numpy as np

from tests.loading.recording import exported_by
from tests.probing import attempt

X = np.float32([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
Pair = collections.namedtuple("Pair", "left right")


def _load(tf, folder, **options):
    return tf.saved_model.load(str(folder), **options)


def _gradients(tf, call, x, variables):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = call(x)
        loss = tf.reduce_sum(y * y)
    return y, [tf.convert_to_tensor(g) for g in tape.gradient(loss, [x, *variables])]


def _objects(tf, folder):
    class Model(tf.Module):
        def __init__(self):
            self.w = tf.Variable(X.T, name="weights")
            self.count = tf.Variable(0, trainable=False)
            self.parts = [tf.Variable(1.0), {"größe": tf.Variable("text")}, (self.w, tf.Module())]
            self.table = tf.constant(np.arange(200.0, dtype="f"))

        @tf.function
        def __call__(self, x, training=False, *, scale=2.0):
            self.count.assign_add(1)
            return tf.matmul(x, self.w) * (scale if training else self.table[3])

        @tf.function
        def nested(self, pair, options):
            return Pair(pair.left + options["by"][0], None), {"k": pair.right}

        @tf.function
        def bump(self, variable, *amounts):
            return variable.assign_add(sum(amounts))

        @tf.function(input_signature=[tf.TensorSpec([None, 3], name="rows")])
        def serve(self, x):
            return {"y": self(x), "total": tf.reduce_sum(x)}

    model, spec, one = Model(), tf.TensorSpec([None, 3]), tf.constant(1.0)
    model.__call__.get_concrete_function(spec, True)
    model.__call__.get_concrete_function(spec, True, scale=5.0)
    model.nested(Pair(one, tf.constant("a")), {"by": [one]})
    model.bump(tf.Variable(1.0), one, one)
    model.traced = model.__call__.get_concrete_function(spec, False)
    tf.saved_model.save(model, str(folder), {"serving_default": model.serve})


@exported_by(_objects)
def objects_and_their_functions(tf, folder):
    model, x, own = _load(tf, folder), tf.constant(X), tf.Variable(5.0)
    pair, others = model.nested(
        Pair(tf.constant(2.0), tf.constant("b")), {"by": [tf.constant(3.0)]}
    )
    return {
        "calls": [model(x), model(X, True), model(x=x, training=True, scale=5.0), model.traced(x)],
        "again": [model(x[:1], training=flag) for flag in (True, False) * 4],
        "converted": model.serve(X.tolist()),
        "in a function": tf.function(lambda x: model(x, True) + 1)(x),
        "no trace": [attempt(model, x, True, scale=3.0), attempt(model, tf.cast(x, tf.int32))],
        "nested": (type(pair).__name__, pair.left, pair.right, others),
        "variable argument": (model.bump(own, tf.constant(1.0), tf.constant(2.0)), own.numpy()),
        "parts": [model.parts[0].numpy(), model.parts[1]["größe"].numpy(), len(model.parts[2])],
        "shared": model.parts[2][0] is model.w,
        "variables": [(v.name, v.trainable, v.numpy()) for v in (model.w, model.count)],
        "gradients": _gradients(tf, model, X, [model.w]),
        "concrete": model.serve.get_concrete_function()(x),
        "version": model.tensorflow_version[:2],
    }


def _described(tf, signature):
    args, kwargs = signature.structured_input_signature
    specs = [*kwargs.items(), *signature.structured_outputs.items()]
    return args, sorted((key, x.dtype.name, str(x.shape)) for key, x in specs)


@exported_by(_objects)
def a_signature_outlives_its_model(tf, folder):
    model = _load(tf, folder, tags="serve")
    names, signature = list(model.signatures), model.signatures["serving_default"]
    # TensorFlow's own does not, so its model is kept.
    kept = model if tf.__name__ == "tensorflow" else None
    del model
    gc.collect()
    x = tf.constant(X)
    results = [signature(rows=x), signature(x), attempt(signature), attempt(signature, other=x)]
    variables = sorted(v.name for v in signature.variables)
    trainable = [v.name for v in signature.trainable_variables]
    wrong = attempt(_load, tf, folder, tags=["train"])
    del kept
    return names, results, _described(tf, signature), variables, trainable, wrong


def _control(tf, folder):
    module = tf.Module()
    module.w = tf.Variable([0.5, -0.25, 1.0])

    @tf.custom_gradient
    def damped(x):
        factor = tf.sigmoid(x)
        return tf.tanh(x), lambda g: g * factor * x

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def run(x):
        w = module.w.read_value()  # TensorFlow has no gradient for a variable in loaded loops.
        state, rows = tf.ones(3), tf.TensorArray(tf.float32, tf.shape(x)[0])
        for i in tf.range(tf.shape(x)[0]):
            if x[i, 0] > 1:
                for _ in tf.range(2):
                    state = tf.sin(state * w)
            else:
                state = state * x[i] + tf.gather(w, i)
            rows = rows.write(i, state)
        index = tf.cast(x[0, 0] > 0, tf.int32)
        return tf.switch_case(index, [lambda: x * w, rows.stack])

    module.run = run
    module.damped = tf.function(lambda x: damped(x * module.w) * 2, [tf.TensorSpec([None, 3])])
    tf.saved_model.save(module, str(folder))


@exported_by(_control)
def fine_tuning_through_loops(tf, folder):
    model, found = _load(tf, folder), []
    step = tf.function(lambda x: _gradients_of(tf, model, x))
    for x in (X, -X, X, X, X):
        found += [_gradients(tf, model.run, x, [model.w]), step(tf.constant(x))]
        model.w.assign_sub(0.05 * found[-1])
    return found


def _gradients_of(tf, model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model.run(x))
    return tf.convert_to_tensor(tape.gradient(loss, model.w))


@exported_by(_control)
def custom_gradient(tf, folder):
    model = _load(tf, folder)
    return _gradients(tf, model.damped, X, [model.w])


def _tables(tf, folder):
    lookup, module = tf.lookup, tf.Module()
    words = folder / "words.txt"
    words.write_text("alpha\nbeta\ngamma\n")
    lines = lookup.TextFileIndex
    module.ids = lookup.StaticHashTable(
        lookup.TextFileInitializer(str(words), tf.string, lines.WHOLE_LINE, tf.int64, -1), -1
    )
    pairs = lookup.KeyValueTensorInitializer(["beta"], np.int64([0]))
    module.buckets = lookup.StaticVocabularyTable(pairs, 5)
    module.seen = lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    module.seen.insert(["gamma"], [2.5])
    module.file = tf.saved_model.Asset(str(words))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def find(keys):
        module.seen.insert(keys, module.seen.lookup(keys) + 1)
        return module.ids.lookup(keys), module.buckets.lookup(keys), module.seen.lookup(keys)

    module.find = find
    module.read = tf.function(lambda: tf.io.read_file(module.file), [])
    tf.saved_model.save(module, str(folder / "model"))
    words.unlink()


@exported_by(_tables)
def tables_and_assets(tf, folder):
    keys, model = tf.constant(["gamma", "beta", "other"]), _load(tf, folder / "model")
    path = model.file.asset_path.numpy().decode().removeprefix(str(folder))
    found = [model.find(keys) for _ in range(4)]
    return found, _load(tf, folder / "model").find(keys), model.read(), path


def _composites(tf, folder):
    module = tf.Module()
    specs = [tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, 3])]
    module.f = tf.function(lambda ragged, sparse: (ragged * 2, sparse / 2), specs)
    tf.saved_model.save(module, str(folder))


@exported_by(_composites)
def ragged_and_sparse_arguments(tf, folder):
    ragged = tf.RaggedTensor.from_row_splits([1.0, 2.0, 3.0], np.int64([0, 1, 3]))
    ragged, sparse = _load(tf, folder).f(ragged, tf.sparse.from_dense(np.maximum(X, 0)))
    return ragged.to_list(), tf.sparse.to_dense(sparse)


def _keras(tf, folder):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(1)
    model = tf.keras.Sequential(
        [
            layers.Input([None], dtype="int32"),
            layers.Embedding(5, 4, mask_zero=True),
            layers.Bidirectional(layers.GRU(2, return_sequences=True)),
            layers.BatchNormalization(),
            layers.LSTM(2),
            layers.Dropout(0.5),
            layers.Dense(2, "softmax"),
        ]
    )
    model.export(str(folder), verbose=False)


@exported_by(_keras)
def recurrent_keras_model(tf, folder):
    model, ids = _load(tf, folder), tf.constant([[1, 4, 2], [3, 0, 0]])
    with tf.GradientTape() as tape:
        y = model.serve(ids)
        loss = tf.reduce_sum(y[:, 0])
    gradients = tape.gradient(loss, model.trainable_variables)
    return y, len(model.variables), list(map(tf.convert_to_tensor, gradients))


def _version_1(tf, folder):
    v1, words = tf.compat.v1, folder / "words.txt"
    words.write_text("alpha\nbeta\n")
    builder = v1.saved_model.Builder(str(folder / "model"))
    with v1.Session(graph=tf.Graph()) as session:
        x, keys = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.string, [None])
        w = v1.get_variable(
            "w",
            [3, 2],
            initializer=v1.random_normal_initializer(seed=1),
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=True,
        )
        bias = v1.Variable([1.0, 2.0], name="bias", use_resource=True, trainable=False)
        text = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        ids = v1.lookup.StaticHashTable(text, -1).lookup(keys)
        outputs = {"y": tf.matmul(x, w, name="product") + bias, "ids": ids}
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def({"x$1": x, "keys": keys}, outputs)
        extras = {
            "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            "main_op": v1.tables_initializer(),
        }
        builder.add_meta_graph_and_variables(session, ["serve"], {"run": signature}, **extras)
        builder.add_meta_graph(["serve", "other"], {})
    builder.save()
    words.unlink()


@exported_by(_version_1)
def version_1_as_an_object(tf, folder):
    folder /= "model"
    model = _load(tf, folder, tags=["serve"])
    run, keys = model.signatures["run"], tf.constant(["beta", "x"])
    variables = model.variables[:2]
    return {
        "run": run(**{"x$1": tf.constant(X), "keys": keys}),
        "described": _described(tf, run),
        "variables": [(v.name, v.trainable, v.numpy()) for v in model.variables],
        "gradients": _gradients(tf, lambda x: run(**{"x$1": x, "keys": keys})["y"], X, variables),
        "pruned": model.prune("x:0", "product:0")(tf.constant(X)),
        "tags": [attempt(_load, tf, folder, tags=tags) for tags in (None, ["other"])],
    }


@exported_by(_version_1)
def version_1_in_a_session(tf, folder):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(folder / "model"))
        signature = meta.signature_def["run"]
        feeds = {signature.inputs["x$1"].name: X, signature.inputs["keys"].name: ["alpha"]}
        found = session.run({key: x.name for key, x in sorted(signature.outputs.items())}, feeds)
    return found


@exported_by(_control)
def version_2_in_a_session(tf, folder):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.compat.v1.saved_model.load(session, ["serve"], str(folder), import_scope="scope")
        return session.run("scope/Variable/Read/ReadVariableOp:0")
