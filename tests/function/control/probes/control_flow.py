"""Conditionals, loops and maps, run in every way, with their derivatives."""

import collections
import pathlib
import tempfile

import numpy as np

from tests.probing import Raises, attempt, differs

_Pair = collections.namedtuple("_Pair", "a b")


def _ways(tf, function, *values):
    """Eager, traced, compiled by its third call, and traced with unknown sizes."""
    inputs = [tf.constant(x) for x in values]
    staged = tf.function(function, autograph=False)
    specs = [tf.TensorSpec([None] * len(x.shape), x.dtype) for x in inputs]
    general = tf.function(function, specs, autograph=False)
    return [attempt(f, *inputs) for f in (function, staged, staged, staged, general)]


def _gradient(tf, function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(tf.sin(function(x)))
        return tape.gradient(y, x, unconnected_gradients="zero")

    return gradient


def _programs(tf):
    def cond(x):
        return tf.cond(x[0] > 0, lambda: x * x, lambda: tf.exp(x))

    def loop(x):
        return tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(y) * x), (0, x))[1]

    def nested(x):
        def body(i, y):
            return i + 1, tf.cond(i % 2 == 0, lambda: loop(y) + x, lambda: y * y)

        return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]

    def growing(x):
        return tf.while_loop(
            lambda y: tf.size(y) < 8,
            lambda y: [tf.concat([y * y, x], 0)],
            [x],
            [tf.TensorShape([None])],
        )[0]

    def arrays(x):
        def body(i, y, seen):
            return i + 1, y * x, seen.write(i, y)

        seen = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        return tf.while_loop(lambda i, *_: i < 3, body, (0, x, seen))[2].stack()

    return {
        "cond": cond,
        "else": lambda x: cond(-x),
        "switch": lambda x: tf.switch_case(tf.size(x) - 2, [lambda: x, lambda: x**3, lambda: -x]),
        "loop": loop,
        "no turns": lambda x: tf.while_loop(lambda y: y[0] < 0, lambda y: [y * x], [x * x])[0],
        "nested": nested,
        "growing": growing,
        "arrays": arrays,
        "map_fn": lambda x: tf.map_fn(lambda y: y * y * x, x),
        "scan": lambda x: tf.scan(lambda a, y: a * y + y, x),
        "foldr": lambda x: tf.foldr(lambda a, y: a * y + x, x, x),
    }


def _for_each(tf, transform):
    x = np.float64([0.5, -0.8, 1.1])
    return {name: _ways(tf, transform(f), x) for name, f in _programs(tf).items()}


def values(tf):
    return _for_each(tf, lambda f: f)


def first_gradients(tf):
    return _for_each(tf, lambda f: _gradient(tf, f))


@differs("TensorFlow fails an assertion of its own.", {"structures": Raises("TypeError")})
def bad_calls(tf):
    def each(x):
        return {
            "dtypes": lambda: tf.cond(x > 0, lambda: x, lambda: tf.cast(x, tf.int32)),
            "structures": lambda: tf.cond(x > 0, lambda: (x, x), lambda: x),
            "not callable": lambda: tf.cond(x > 0, x, x),
            "shape": lambda: tf.while_loop(lambda y: tf.size(y) < 2, lambda y: [[y, y]], [x]),
            "varies": lambda: tf.while_loop(
                lambda y: tf.size(y) < 2, lambda y: [tf.stack([y, y])], [x]
            ),
            "count": lambda: tf.while_loop(lambda y, z: y < 2, lambda y, z: (y + 1,), (x, x)),
            "scalar rows": lambda: tf.map_fn(lambda y: y, x),
            "row dtype": lambda: tf.map_fn(lambda y: y > 0, tf.stack([x])),
            "no branch": lambda: tf.case([(x < 0, lambda: x), (x < -1, lambda: x)]),
            "two branches": lambda: tf.case([(x > 0, lambda: x)] * 2, lambda: x, exclusive=True),
            "gaps": lambda: tf.switch_case(tf.constant(0), {0: lambda: x, 2: lambda: x}),
        }

    staged = tf.function(lambda x, name: each(x)[name](), autograph=False)
    return {name: attempt(staged, tf.constant(1.0), name) for name in each(0)}


def structures(tf):
    def run(x):
        state = [0, _Pair(x, {"k": x}), tf.constant("s")]
        return [
            tf.cond(x > 0, lambda: {"a": x, "b": [1, None]}, lambda: {"a": -x, "b": [2, None]})[
                "a"
            ],
            tf.cond(x > 0, lambda: (x,), lambda: (-x,)),
            tf.while_loop(
                lambda i, *_: i < 2,
                lambda i, p, s: [i + 1, _Pair(p.b["k"], {"k": p.a + 1}), s],
                state,
            )[1:],
            tf.while_loop(lambda y: True, lambda y: (y * 2,), (x,), maximum_iterations=3),
            tf.case([(x > 5, lambda: x), (x > 0, lambda: 2 * x)], lambda: 3 * x),
            tf.switch_case(tf.constant(-1), [lambda: x, lambda: 2 * x], lambda: 3 * x),
            tf.map_fn(
                lambda p: {"s": p[0] + p[1], "t": p[0] > 1},
                (tf.stack([x, 2 * x]), tf.stack([x, x])),
                fn_output_signature={"s": tf.float32, "t": tf.bool},
            ),
            tf.scan(lambda a, y: (a[1], a[0] + y), tf.stack([x, x, x]), (x, x), reverse=True),
            tf.foldl(lambda a, y: a * 2 + y, tf.stack([x, 2 * x, x])),
            tf.map_fn(lambda y: y * 2, tf.zeros([0])),
        ]

    return _ways(tf, run, 1.0)


def variables(tf):
    w, count = tf.Variable([1.0, 2.0]), tf.Variable(0)

    def run(n):
        def body(i, y):
            tf.cond(i > 0, lambda: count.assign_add(i), lambda: count.assign_sub(1))
            return i + 1, y * w + tf.gather(w, i % 2)

        with tf.GradientTape() as tape:
            y = tf.while_loop(lambda i, y: i < n, body, (0, tf.ones([2])))[1]
        gradient = tf.convert_to_tensor(tape.gradient(y, w))
        w.assign_sub(0.01 * gradient)
        return y, gradient, count.read_value()

    return _ways(tf, run, 3)


def random_ops_draw_at_each_turn(tf):
    tf.random.set_seed(1)

    @tf.function
    def run():
        return tf.map_fn(
            lambda _: tf.random.uniform([], seed=2), tf.zeros([3]), parallel_iterations=1
        )

    return [run() for _ in range(4)]


def tensor_arrays(tf):
    def run(x):
        def new(size=3, **options):
            return tf.TensorArray(x.dtype, size, clear_after_read=False, **options)

        rows = new().unstack(x)
        return [
            rows.size(),
            rows.read(1),
            rows.gather([2, 0]),
            rows.concat(),
            new().write(1, x).stack(),
            new().scatter([2, 0], x[:2]).stack(),
            new(2, infer_shape=False).split(x, [1, 2]).read(1),
            new(0, dynamic_size=True).write(2, x[0]).stack(),
            new(0, element_shape=[2]).stack(),
        ]

    return _ways(tf, run, [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])


def bad_tensor_arrays(tf):
    def new():
        return tf.TensorArray(tf.float32, 2).write(0, 1.0)

    def twice(array):
        return array.read(0) + array.read(0)

    calls = {
        "read": lambda: new().read(2),
        "write": lambda: new().write(2, 1.0).stack(),
        "shape": lambda: new().write(1, [1.0]).stack(),
        "dtype": lambda: new().write(1, tf.constant(1)).stack(),
        "cleared": lambda: twice(new()),
    }
    return {name: _ways(tf, call)[:2] for name, call in calls.items()}


def optionals_cross_functions(tf):
    optional = tf.experimental.Optional
    spec = {"a": tf.TensorSpec([2])}

    @tf.function
    def positive(x):
        return optional.from_value({"a": x}) if x[0] > 0 else optional.empty(spec)

    @tf.function(input_signature=[tf.OptionalSpec(spec)])
    def total(given):
        return tf.reduce_sum(given.get_value()["a"]) if given.has_value() else -1.0

    some, none = positive(tf.ones([2])), positive(-tf.ones([2]))
    return [
        [total(x) for x in (some, none, some, none)],
        attempt(none.get_value),
        repr(tf.OptionalSpec.from_value(some)),
        repr(tf.TensorArraySpec([2, None], tf.int32)),
    ]


def callbacks(tf):
    def fail(error):
        def function(x):
            raise error

        return function

    def each(x):
        return {
            "one": lambda: tf.py_function(lambda y: y * float(y.numpy()[0]), [x], tf.float32),
            "several": lambda: tf.py_function(lambda y, z: (z, 2), [x, "s"], [tf.string, tf.int64]),
            "decorator": lambda: tf.py_function(Tout=tf.float32)(lambda y: y + 1)(x),
            "wrong dtype": lambda: tf.py_function(lambda y: y, [x], tf.int32),
            "arrays": lambda: tf.numpy_function(lambda y: (y + y, 1), [x], [tf.float32, tf.int64]),
            "strings": lambda: tf.numpy_function(lambda s: s + b"!", ["s"], tf.string),
            "words": lambda: tf.numpy_function(lambda: np.array(["a", "bc"]), [], tf.string),
            "double": lambda: tf.numpy_function(lambda y: np.float64(y), [x], tf.float32),
            "value": lambda: tf.py_function(fail(ValueError()), [x], tf.float32),
            "key": lambda: tf.numpy_function(fail(KeyError()), [x], tf.float32),
            "stop": lambda: tf.py_function(fail(StopIteration()), [x], tf.float32),
            "gradient": lambda: _gradient(tf, lambda y: tf.py_function(tf.exp, [y], y.dtype))(x),
        }

    staged = tf.function(lambda x, name: each(x)[name](), autograph=False)
    return {name: attempt(staged, tf.constant([2.0, 1.0]), name) for name in each(0)}


def ordering(tf):
    v, seen = tf.Variable(1), [tf.inside_function()]

    @tf.function
    def run():
        seen.append(tf.inside_function())
        with tf.control_dependencies([tf.group(v.assign_add(1)), tf.no_op()]):
            return tf.identity(v)

    with tf.control_dependencies([lambda: seen.append("called")]):
        return run(), run(), seen, tf.no_op(), tf.group(v), tf.timestamp().dtype


def printing(tf):
    x, text = tf.constant([[1.5, 2.0], [1 / 3, 4.0]]), tf.constant("a")
    calls = [
        (),
        (text,),
        ("x:", x, text, None, 1.5, b"b", tf.Variable([1, 2])),
        ({"b": x[0], "a": [text, "s"]}, _Pair(x[0, 0], 2), (text,)),
        ({str(i) * 30: tf.constant(i) for i in range(4)},),
        ("{} %s", tf.range(10), ["{}"]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "printed")

        def run():
            for inputs in calls:
                tf.print(*inputs, output_stream=f"file://{path}")
            for i in tf.range(2):
                tf.print(
                    i, tf.range(9), sep="|", end="!", summarize=1, output_stream=f"file://{path}"
                )

        run()
        tf.function(run)()
        return path.read_text(), attempt(tf.print, 1, color=1), attempt(tf.print, output_stream=1)
