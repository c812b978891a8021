"""Models to save, for either framework. This file imports neither.

A case takes `tf` and a scratch folder. It returns an object, and a function that uses the object
or a loaded copy of it, in whichever framework it is given, and returns nested tensors.
"""

import collections

import numpy as np

CASES = {}
Pair = collections.namedtuple("Pair", "left right")


def case(build):
    CASES[build.__name__] = build
    return build


def plain(tf, results):
    """The leaves, as arrays."""
    leaves = tf.nest.flatten(results, expand_composites=True)
    return [None if x is None else np.asarray(tf.convert_to_tensor(x)) for x in leaves]


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert (one is None) == (other is None)
        if other is not None and other.dtype.kind == "f":
            np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(one, other, strict=True)


def with_gradients(tf, call, x, variables, twice=True):
    """The result, and the first and second gradients of its squares."""
    x = tf.constant(x)
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        outer.watch([x] if twice else [])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = call(x)
            loss = tf.reduce_sum(y * y)
        first = tape.gradient(loss, [x, *variables])
    return y, [*map(tf.convert_to_tensor, first)], outer.gradient(first[0], x)


def _traced(tf, body, shape, **attributes):
    """A module whose `f` is `body(module, x)`."""
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    module.f = tf.function(lambda x: body(module, x), [tf.TensorSpec(shape)], autograph=False)
    return module


def _differentiating(*inputs, twice=True):
    return lambda tf, m: [with_gradients(tf, m.f, x, [m.w], twice) for x in inputs]


@case
def dense(tf, folder):
    class Dense(tf.Module):
        def __init__(self):
            self.w = tf.Variable([[0.5, -1.0], [2.0, 0.25]], name="kernel")
            self.calls = tf.Variable(0, trainable=False)

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def __call__(self, x):
            self.calls.assign_add(1)
            return tf.tanh(x @ self.w)

    def use(tf, m):
        results = with_gradients(tf, m, [[1.0, 0.5]], [m.w])
        m.w.assign_sub(results[1][1])
        return results, m(tf.ones([3, 2])), m.calls, m.w.name, m.calls.trainable

    return Dense(), use


@case
def many_traces(tf, folder):
    module = tf.Module()

    @tf.function
    def f(x, training=False, *rest, scale=2, **named):
        return {"y": x * scale if training else x, "more": [None, Pair(rest, named)]}

    def use(tf, m):
        one, pair = tf.constant(1.0), tf.constant([1, 2])
        calls = m.f(one), m.f(pair, training=True), m.f(one, True, pair, scale=3, extra=one)
        return calls, calls[2]["more"][1].right["extra"], m.one(pair), m.one(x=pair)

    module.f = f
    module.one = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec([2], tf.int32))
    use(tf, module)
    return module, use


@case
def containers_and_names(tf, folder):
    module = tf.Module()
    module.größe = tf.Variable(2.0)
    module.items = [tf.Variable(3.0), {"权重/a.b": (tf.Variable(5.0),)}]
    module.again = module.items[0]
    module.text = tf.Variable(["é", ""])

    def größer(données):
        return données * module.größe * module.items[1]["权重/a.b"][0] + module.items[0]

    module.by_name = {"функция": tf.function(größer, [tf.TensorSpec([], name="x")])}

    def use(tf, m):
        m.again.assign(7.0)
        return m.by_name["функция"](1.0), m.größe, m.items[0], m.items[1]["权重/a.b"][0], m.text

    return module, use


@case
def constants(tf, folder):
    large, small = tf.range(400.0), tf.constant(0.5)

    def body(m, x):
        return tf.reduce_mean(large * x) * small + np.linspace(0, 1, 200, dtype="f") * m.w

    return _traced(tf, body, [], w=tf.Variable(2.0)), _differentiating(0.01)


@case
def conditionals(tf, folder):
    def body(m, x):
        def inner():
            return tf.cond(x[1:] > 0, lambda: x * x * m.w, lambda: tf.sin(x))

        return tf.cond(x[0] > 0, inner, lambda: tf.exp(x) + m.w)

    # TensorFlow has no second gradient of a nested conditional that it has loaded, even its own.
    inputs = [1.0, 2.0], [1.0, -2.0], [-1.0, 2.0]
    return _traced(tf, body, [2], w=tf.Variable(1.5)), _differentiating(*inputs, twice=False)


@case
def switch(tf, folder):
    def body(m, x):
        branches = [lambda: x * x * m.w, lambda: tf.exp(x) * m.w, lambda: tf.sin(x) + m.w]
        return tf.switch_case(tf.cast(x, tf.int32), branches)

    return _traced(tf, body, [], w=tf.Variable(1.5)), _differentiating(0.5, 1.5, 9.0, -3.0)


@case
def loop(tf, folder):
    def body(m, x):
        def step(i, y):
            return i + 1, tf.tanh(y * m.w + x)

        return tf.while_loop(lambda i, y: i < tf.size(x), step, [0, x], maximum_iterations=3)[1]

    module = _traced(tf, body, [None], w=tf.Variable(0.7))
    return module, _differentiating([0.5], [0.1, 0.2, 0.3, 0.4])


@case
def nested_loops_with_effects(tf, folder):
    def body(m, x):
        def inner(j, y):
            m.turns.assign_add(1)
            return j + 1, tf.cond(j > 0, lambda: y * m.w, lambda: tf.sin(y))

        def outer(i, y):
            return i + 1, tf.while_loop(lambda j, y: j <= i, inner, [0, y])[1]

        return tf.while_loop(lambda i, y: i < 3, outer, [0, x])[1]

    def use(tf, m):
        with tf.GradientTape() as tape:
            y = m.f(0.8)
        return y, tape.gradient(y, m.w), m.turns

    return _traced(tf, body, [], w=tf.Variable(0.9), turns=tf.Variable(0)), use


@case
def recurrence(tf, folder):
    def body(m, x):
        def step(i, state, rows):
            state = tf.tanh(state * m.w + x[i])
            return i + 1, state, rows.write(i, state)

        count = tf.shape(x)[0]
        start = [0, tf.zeros([2]), tf.TensorArray(tf.float32, count)]
        rows = tf.while_loop(lambda i, *_: i < count, step, start)[2].stack()
        return tf.map_fn(lambda row: row * tf.gather(m.w, [1, 1]), rows)

    use = _differentiating([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], twice=False)
    return _traced(tf, body, [None, 2], w=tf.Variable([0.5, -0.8])), use


@case
def custom_gradient(tf, folder):
    def body(m, x):
        @tf.custom_gradient
        def rounded(a):
            near = tf.round(a)
            return near, lambda dy: dy * (a + near)

        return rounded(x * m.w) * x

    return _traced(tf, body, [2], w=tf.Variable(2.0)), _differentiating([0.4, 1.3], twice=False)


@case
def custom_gradients_that_read_one_tensor(tf, folder):
    def body(m, x):
        shared = tf.sin(x)
        rounded = tf.custom_gradient(lambda a: (tf.round(a), lambda dy: dy * (a + shared)))
        return rounded(rounded(x * m.w) * x)

    return _traced(tf, body, [2], w=tf.Variable(2.0)), _differentiating([0.4, 1.3], twice=False)


@case
def custom_gradient_of_a_variable(tf, folder):
    def body(m, x):
        @tf.custom_gradient
        def scaled(a):
            def gradient(dy, variables):
                return 3 * dy * m.w, [5 * tf.reduce_sum(dy * a)]

            return a * m.w, gradient

        return tf.sin(scaled(x))

    return _traced(tf, body, [None], w=tf.Variable(2.0)), _differentiating([0.4, 1.3], twice=False)


@case
def python_control_flow(tf, folder):
    module = tf.Module()
    module.w = tf.Variable([[0.5, -0.5], [0.25, 1.0]])

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def f(x):
        tf.debugging.assert_positive(tf.size(x))
        total = tf.zeros([2])
        for row in x:
            if row[0] > 2:
                break
            total = tf.nn.softmax(tf.linalg.matvec(module.w, row) + total)
        return total

    module.f = f
    return module, _differentiating([[1.0, 2.0], [0.5, 0.1], [3.0, 0.0], [1.0, 1.0]], twice=False)


@case
def tables_and_assets(tf, folder):
    lookup, module = tf.lookup, tf.Module()
    for name, words in (("a", "red\ngreen\n"), ("b", "other")):
        (folder / name).mkdir()
        (folder / name / "words.txt").write_text(words)
    index = lookup.TextFileIndex
    source = lookup.TextFileInitializer(
        str(folder / "a" / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module.words = lookup.StaticVocabularyTable(source, 1)
    module.fixed = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["red"], [1.5]), -1.0)
    module.seen = lookup.experimental.MutableHashTable(tf.string, tf.int32, 0)
    module.seen.insert(["blue"], [4])
    module.file = tf.saved_model.Asset(str(folder / "b" / "words.txt"))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def f(x):
        module.seen.insert(x, module.seen.lookup(x) + 1)
        found = module.words.lookup(x), module.fixed.lookup(x), module.seen.lookup(x)
        return *found, tf.io.read_file(module.file)

    module.f = f
    return module, lambda tf, m: [m.f(tf.constant(["green", "red", "blue"])) for _ in range(2)]


@case
def composites(tf, folder):
    module = tf.Module()
    specs = [tf.SparseTensorSpec([None, 2]), tf.RaggedTensorSpec([None, None], tf.int32)]
    module.f = tf.function(lambda s, r: (r, s, tf.sparse.to_dense(s)), specs)

    def use(tf, m):
        return m.f(tf.SparseTensor([[0, 1]], [2.0], [2, 2]), tf.ragged.constant([[1], [2, 3]]))

    return module, use


@case
def generator(tf, folder):
    def body(m, x):
        return x + m.g.uniform([3])

    module = _traced(tf, body, [], g=tf.random.Generator.from_seed(3))
    return module, lambda tf, m: [m.f(1.0), m.f(1.0)]
