"""`fit`, `evaluate` and `predict`. Each run is long enough for its step to be compiled."""

import glob
import tempfile

import numpy as np

from tests.keras import saved

LOGICAL_CPUS = 2
_ROWS, _BATCH = 22, 4


def _compiled(tf, build, optimizer=None, **options):
    """A model, and data that ends in a partial batch."""
    model, sample = build(tf.keras)
    random = np.random.RandomState(2)
    x = sample[random.randint(len(sample), size=_ROWS)]
    if x.dtype == np.float32:
        x += random.normal(0, 0.3, x.shape).astype("float32")
    optimizer = optimizer or tf.optimizers.Adam(0.01, epsilon=0.01)
    model.compile(optimizer, **{"loss": "mse", "metrics": ["mae"], **options})
    return (
        model,
        tf.constant(x) if x.dtype == object else x,
        random.uniform(0, 1, (_ROWS, 2)).astype("float32"),
    )


def _fit(model, *data, epochs=3, **options):
    history = model.fit(*data, epochs=epochs, shuffle=False, verbose=0, **options).history
    return {name: np.float32(values) for name, values in sorted(history.items())}


def _small(keras):
    stack = [keras.Input([3]), keras.layers.Dense(4, "tanh"), keras.layers.Dense(2, "softmax")]
    return saved.filled(keras.Sequential(stack)), np.eye(3, dtype="float32")


def the_histories_of_five_models(tf):
    found = {}
    for build in saved.MODELS:
        model, x, y = _compiled(tf, build)
        held = x[:5], y[:5]
        history = _fit(model, x, y, batch_size=_BATCH, validation_data=held)
        scores = np.float32(model.evaluate(x, y, _BATCH, verbose=0))
        found[build.__name__] = history, scores, model.predict(x, _BATCH, verbose=0)
    return found


def each_kind_of_input(tf):
    keras, found = tf.keras, {}
    _, x, y = _compiled(tf, _small)

    def batches():
        while True:
            yield from ((x[i : i + _BATCH], y[i : i + _BATCH]) for i in range(0, _ROWS, _BATCH))

    class Batches(keras.utils.PyDataset):
        num_batches = 6

        def __getitem__(self, i):
            return x[i * _BATCH :][:_BATCH], y[i * _BATCH :][:_BATCH]

    dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(_BATCH)
    for name, data, options in [
        ("dataset", [dataset.prefetch(1)], {"validation_data": dataset.take(2)}),
        ("repeated", [dataset.repeat()], {"steps_per_epoch": 4}),
        ("generator", [batches()], {"steps_per_epoch": 6}),
        ("PyDataset", [Batches()], {}),
        ("tensors", [tf.constant(x), tf.constant(y), 5], {"validation_split": 0.2}),
        ("weighted", [x, y, _BATCH], {"sample_weight": y[:, 0]}),
        ("sparse", [tf.sparse.from_dense(x), y, _BATCH], {}),
    ]:
        found[name] = _fit(_compiled(tf, _small)[0], *data, **options)
    return found


def ways_to_compile(tf):
    found = []
    for options in ({"steps_per_execution": 4}, {"jit_compile": True}, {"run_eagerly": True}):
        model, x, y = _compiled(tf, _small, **options)
        found.append((_fit(model, x, y, _BATCH), model.predict(x, _BATCH, verbose=0)))
    return found


def _embedding(keras):
    """The gradient of its table is an `IndexedSlices`, with repeated rows."""
    layers = keras.layers
    stack = [layers.Embedding(5, 3), layers.Flatten(), layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input([2], dtype="int32"), *stack])
    return saved.filled(model), np.int32([[0, 1], [1, 1], [4, 2]])


def optimizers(tf):
    kinds, found = tf.optimizers, {}
    names = "Adadelta Adafactor Adagrad AdamW Adamax Ftrl Lamb Lion Nadam RMSprop"
    chosen = {name: getattr(kinds, name)(0.05) for name in names.split()} | {
        "momentum": kinds.SGD(kinds.schedules.CosineDecay(0.1, 10), 0.9, True, global_clipnorm=0.1),
        "accumulating": kinds.SGD(0.1, gradient_accumulation_steps=2, use_ema=True),
        "scaled": kinds.LossScaleOptimizer(kinds.SGD(0.1)),
    }
    for name, optimizer in chosen.items():
        model, x, y = _compiled(tf, _embedding, optimizer)
        found[name] = _fit(model, x[:20], y[:20], _BATCH, epochs=2)["loss"]
    return found


def losses_and_metrics(tf):
    names = """binary_crossentropy categorical_crossentropy categorical_focal_crossentropy
        cosine_similarity dice hinge huber kl_divergence log_cosh mape poisson"""
    model, x, y = _compiled(tf, _small)
    y = np.eye(2, dtype="float32")[y.argmax(1)]
    found = {name: tf.losses.get(name)(y, model(x)) for name in names.split()}
    kinds = tf.metrics
    metrics = ["accuracy", kinds.AUC(name="auc"), kinds.F1Score("macro"), kinds.Recall(name="r")]
    model.compile("sgd", "categorical_crossentropy", metrics=metrics)
    return found, _fit(model, x, y, _BATCH)


def callbacks(tf):
    kinds = tf.keras.callbacks
    model, x, y = _compiled(tf, _small)
    with tempfile.TemporaryDirectory() as folder:
        chosen = [
            kinds.EarlyStopping("loss", min_delta=1, patience=2, restore_best_weights=True),
            kinds.LearningRateScheduler(lambda epoch, rate: rate / 2),
            kinds.ModelCheckpoint(f"{folder}/last.keras"),
            kinds.TensorBoard(folder),
        ]
        history = _fit(model, x, y, _BATCH, epochs=9, callbacks=chosen)
        last = tf.keras.models.load_model(f"{folder}/last.keras")
        events = tf.data.TFRecordDataset(glob.glob(f"{folder}/train/events*"))
        written = [
            (event.step, tf.make_ndarray(value.tensor))
            for event in (tf.compat.v1.Event.FromString(x.numpy()) for x in events)
            for value in event.summary.value
            if value.tag == "epoch_loss"
        ]
    return history, model(x), last(x), written


def steps_written_by_hand(tf):
    keras = tf.keras

    class Residual(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = _small(keras)[0]

        def call(self, x):
            return self.inner(x) + x[:, :2]

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.abs(self(data[0]) - data[1]))
            weights = self.trainable_variables
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
            return {"loss": loss}

    def build(keras):
        return Residual(), np.eye(3, dtype="float32")

    found = []
    for wrap in (lambda step: step, tf.function):
        model, x, y = _compiled(tf, build, metrics=None)
        step = wrap(model.train_step)
        found.append([step((tf.constant(x), y))["loss"] for _ in range(5)])
    return found, _fit(model, x, y, _BATCH)


def on_two_replicas(tf):
    # TensorFlow's default, collectives on CPUs, mixes up the keys of several models.
    reducer, found = tf.distribute.ReductionToOneDevice(), []
    for build in (_small, saved.dense, saved.conv):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], reducer).scope():
            model, x, y = _compiled(tf, build)
        for layer in model.layers:
            # Which replica draws first is a race in TensorFlow.
            layer.rate = 0
        history = _fit(model, x, y, _BATCH, validation_data=(x, y))
        found.append((history, model.predict(x, _BATCH, verbose=0)))
    return found
