"""Variables, captures, methods and nested calls."""

from tests.probing import attempt


def effects_keep_their_order(tf):
    v = tf.Variable(1.0)

    @tf.function
    def f(x):
        first = v.read_value()
        v.assign_add(x)
        second = v.read_value()
        v.assign(second * 2)
        v.assign_add(x)
        v.assign_add(x)
        return first, second, v.read_value()

    return [f(tf.constant(1.0)) for _ in range(4)], v


def variables_as_arguments(tf):
    @tf.function
    def bump(v):
        v.assign_add(1.0)
        return v * 2

    a, b = tf.Variable(1.0), tf.Variable(10.0)
    return [bump(v) for v in (a, a, a, b, a, b)], a, b, bump.experimental_get_tracing_count()


def variable_made_on_the_first_call(tf):
    other = tf.Variable(10.0)
    made = []

    @tf.function
    def f(x):
        if not made:
            made.append(tf.Variable(x * 2 + other))
            made.append(tf.Variable(lambda: tf.ones(tf.shape(x)) + made[0]))
        return made[0].assign_add(x) + made[1]

    return [f(tf.constant([1.0, 2.0])) for _ in range(3)], f.experimental_get_tracing_count()


def variable_made_in_a_nested_call(tf):
    made = []

    @tf.function
    def inner(x):
        if not made:
            made.append(tf.Variable(x + 1))
        return made[0] * x

    return tf.function(lambda x: inner(x * 2))(tf.constant(3.0)), made[0]


def variables_made_too_often_or_too_late(tf):
    made = []

    @tf.function
    def late(wanted):
        if wanted and not made:
            made.append(tf.Variable(1.0))

    return attempt(tf.function(lambda: tf.Variable(1.0) + 1)), late(False), attempt(late, True)


def each_instance_has_its_own_traces(tf):
    class Counter:
        def __init__(self, start):
            self.start, self.total = start, None

        @tf.function
        def add(self, x):
            if self.total is None:
                self.total = tf.Variable(self.start)
            return self.total.assign_add(x)

        @tf.function(input_signature=[tf.TensorSpec([None])])
        def shift(self, x):
            return x + self.start

    a, b = Counter(0.0), Counter(100.0)
    sums = [counter.add(tf.constant(1.0)) for counter in (a, b, a, a, b, b)]
    return sums, a.shift([1.0]), b.shift(x=[1.0, 2.0]), Counter.add(a, 1.0)


def concrete_function_sees_later_writes(tf):
    v = tf.Variable(2.0)
    concrete = tf.function(lambda x: x * v).get_concrete_function(tf.TensorSpec([]))
    v.assign(3.0)
    return concrete(tf.constant(5.0))


def nested_calls(tf):
    v = tf.Variable(0.0)

    @tf.function
    def inner(x, by):
        v.assign_add(1.0)
        return {"y": x * by + v}

    @tf.function
    def outer(x):
        closure = tf.function(lambda y: y - x)
        return closure(inner(inner(x, 2.0)["y"], 2.0)["y"])

    results = [outer(tf.constant(1.0)) for _ in range(3)]
    return results, inner(tf.constant(1.0), 2.0), inner.experimental_get_tracing_count()


def recursion_on_python_values(tf):
    @tf.function(autograph=False)
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    return power(tf.constant(2.0), 5)


def failed_trace_leaves_no_mark(tf):
    broken = [True]

    @tf.function(autograph=False)
    def f(x):
        if broken:
            raise KeyError(broken.pop())
        return x + 1

    return attempt(f, tf.constant(1)), tf.executing_eagerly(), f(tf.constant(1))
