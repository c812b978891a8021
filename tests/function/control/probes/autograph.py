"""Python's control flow on tensors."""

import contextlib
import functools

from tests.probing import attempt


def _calls(tf, function, *inputs, **options):
    """The result, or the error, for each input."""
    staged = tf.function(function, **options)
    return [attempt(staged, tf.constant(x)) for x in inputs]


def conditionals(tf):
    def sign(x):
        if x > 0:
            y = x * 2
        elif x < -5:
            y, unused = x * 3, object()  # noqa: F841
        else:
            y = x
        return y

    def early(x):
        if x > 0:
            return x, {"a": 1.0}
        x = x * 2
        if x < -5:
            return x, {"a": 2.0}
        return -x, {"a": 3.0}

    def expressions(x):
        return x if x > 0 else -x, x > 0 and x < 2, x > 0 or x < -5, not x > 0, -2 < x < 0

    def constants(x):
        y = 1
        if x > 0:
            y = 2
        return y

    return [_calls(tf, f, 1.0, -1.0, -9.0) for f in (sign, early, expressions, constants)]


def bad_conditionals(tf):
    def undefined(x):
        if x > 0:
            y = x
        return y

    def one_return(x):
        if x > 0:
            return x

    def dtypes(x):
        y = x
        if x > 0:
            y = tf.cast(x, tf.int32)
        return y

    def structures(x):
        y = x
        if x > 0:
            y = (x, x)
        return y

    def none(x):
        y = None
        if x > 0:
            y = x
        return y

    def vector(x):
        if tf.stack([x, x]) > 0:
            x += 1
        return x

    def number(x):
        if x:
            x += 1
        return x

    def raises(x):
        if x < 0:
            raise KeyError("traced")
        return x

    def asserts(x):
        assert x > 0
        return x

    functions = undefined, one_return, dtypes, structures, none, vector, number, raises, asserts
    return {f.__name__: _calls(tf, f, 1.0) for f in functions}


def loops(tf):
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    def jumps(n):
        total = 0
        for i in tf.range(10**9):
            if i % 2 == 0:
                continue
            if i > n:
                break
            total += i
        return total

    def nested(n):
        total = 0
        for i in range(n):
            j = tf.constant(0)
            while j < n:
                j += 1
                if j > i:
                    break
                total += i * j
        return total

    def downward(n):
        seen = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for i in tf.range(n, 0, -2):
            seen = seen.write(seen.size(), i)
        return seen.stack()

    def rows(n):
        total = tf.zeros([2], tf.int32)
        for row in tf.reshape(tf.range(2 * n), [-1, 2]):
            total += row
        return total

    def last_item(n):
        i = -1
        for i in tf.range(n - 1):  # noqa: B007
            pass
        return i + n

    def first_defined_inside(n):
        for i in tf.range(n - 1):
            y = i * 2
        return y

    def none_before(n):
        y = None
        for i in tf.range(n):
            y = i * 2
        return y

    functions = collatz, jumps, nested, downward, rows, last_item, first_defined_inside, none_before
    return {f.__name__: _calls(tf, f, 1, 6) for f in functions}


def bad_loops(tf):
    def dtype(n):
        x = 0
        for _ in tf.range(n):
            x = tf.cast(x, tf.float32)
        return x

    def shape(n):
        x = tf.zeros([1])
        for _ in tf.range(n):
            x = tf.concat([x, x], 0)
        return x

    def structure(n):
        x = n
        for _ in tf.range(n):
            x = (x, x)
        return x

    def python_loop(n):
        for i in range(5):
            if n < i:
                break
        return n

    def scalar(n):
        for i in n:
            n += i
        return n

    return {f.__name__: _calls(tf, f, 2) for f in (dtype, shape, structure, python_loop, scalar)}


def loop_options(tf):
    def grows(n):
        x = tf.ones([1])
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(x, tf.TensorShape([None]))]
            )
            x = tf.concat([x, x + 1], 0)
        return x

    def limited(n):
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(maximum_iterations=2)
            n -= 1
        return n

    return [_calls(tf, f, 0, 3) for f in (grows, limited)]


def state_in_objects(tf):
    class Box:
        pass

    def run(n):
        box, table, key = Box(), {"a": 0, "b": [1, 2]}, "a"
        box.total = 0

        for i in tf.range(n):
            box.total += i
            if i % 2 == 0:
                table[key] += 1
            else:
                table["b"][1] *= 2
        return box.total, table

    return _calls(tf, run, 0, 5)


def effects_keep_their_order(tf):
    v = tf.Variable(0)

    def run(n):
        while v.assign_add(1) < n:
            if v % 2 == 0:
                v.assign_add(2)
        return v.read_value()

    return _calls(tf, run, 0, 6, 20)


def _magnitude(x, scale=1):
    if x < 0:
        x = -x
    return x * scale


def _passed_on(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


def callees(tf):
    class Base:
        def __call__(self, x):
            return _magnitude(x)

        @staticmethod
        def static(x):
            return x if x > 0 else 2 * x

    class Derived(Base):
        def __call__(self, x):
            if x > -5:
                x = super().__call__(x)
            return x

    def run(x):
        functions = [
            _magnitude,
            _passed_on(_magnitude),
            functools.partial(_magnitude, scale=3),
            Derived(),
            Derived().static,
            lambda y: y if y > 0 else y * y,
        ]
        return [f(x) for f in functions], tf.map_fn(_magnitude, tf.stack([x, -x]))

    return _calls(tf, run, 2, -3, -7), _calls(tf, Derived(), -3), _calls(tf, Derived().static, -3)


def wrapped_callees(tf):
    class Layer(tf.Module):
        @tf.Module.with_name_scope
        def __call__(self, x):
            return _magnitude(x)

    @tf.custom_gradient
    def custom(x):
        return _magnitude(x), lambda g: g

    def in_branch(x):
        return tf.cond(x < 5, lambda: _magnitude(x), lambda: x)

    functions = Layer(), custom, in_branch
    return [_calls(tf, f, -2.0) for f in functions]


def built_ins(tf):
    def run(x):
        n = len(x)
        return n, int(x[0]), float(n), abs(x), range(n), range(-n)

    signature = [tf.TensorSpec([None])]
    return _calls(tf, run, [2.5, -1.0, 7.0], input_signature=signature)


def python_stays_python(tf):
    log = []

    def run(x):
        for i in range(6):
            with contextlib.suppress(ZeroDivisionError):
                if i == 1:
                    continue
                if 4 // i == 1:
                    break
                log.append(i)
        while len(log) < 3:
            log.append("while" if log and log[-1] == 2 else None)
        return x

    return _calls(tf, run, 1, 2), log


def not_converted(tf):
    plain = tf.autograph.experimental.do_not_convert(_magnitude)
    shallow = tf.autograph.to_graph(lambda x: _magnitude(x), recursive=False)
    return [
        _calls(tf, lambda x: plain(x), -1),
        _calls(tf, _magnitude, -1, autograph=False),
        _calls(tf, shallow, -1, autograph=False),
        _calls(tf, tf.autograph.to_graph(_magnitude), -1, autograph=False),
        tf.autograph.to_graph(_magnitude)(-2),
    ]


def asserts_on_request(tf):
    def run(x):
        assert x > 0, "positive"
        return x

    feature = tf.autograph.experimental.Feature.ASSERT_STATEMENTS
    return _calls(tf, run, 1, -1, experimental_autograph_options=feature)


def gradients(tf):
    w = tf.Variable(1.5)

    @tf.function
    def power(x, n):
        y = x
        for i in tf.range(n):
            if i % 2 == 0:
                y *= x
            else:
                y += w * y
        return y

    x = tf.constant(0.7)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = power(x, tf.constant(4))
        first = inner.gradient(y, [x, w])
    return y, first, outer.gradient(first[0], [x, w])
