import collections

import numpy as np

from tests.probing import Raises, attempt, differs

_Pair = collections.namedtuple("_Pair", "a b")


def _each(make, **cases):
    return {name: attempt(make, case) for name, case in cases.items()}


def _taped(tf, function, *sources, **options):
    with tf.GradientTape(**options) as tape:
        tape.watch(sources)
        result = function(*sources)
    return tape, result


def _names(tape):
    return tuple(v.name for v in tape.watched_variables())


# What is watched


def variables_are_watched_if_trainable(tf):
    v, frozen, asked = (tf.Variable(2.0, trainable=on) for on in (True, False, False))
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(asked)
        y = v * v + frozen * frozen + asked * asked + x * x
    return tape.gradient(y, [v, frozen, asked, x])


def watch_accessed_variables(tf):
    a, b = tf.Variable(2.0, name="a"), tf.Variable(3.0, name="b")
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(b)
        y = a * b
    return _names(tape), tape.gradient(y, [a, b])


def watched_variables(tf):
    a, b, unused, written = (tf.Variable(1.0, name=name) for name in "abuw")
    frozen, count = tf.Variable(1.0, False, name="frozen"), tf.Variable(1, name="count")
    tape = tf.GradientTape()
    before = _names(tape)
    with tape:
        y = b * a * b * frozen * tf.cast(count, tf.float32)
        written.assign(2.0)
    during = _names(tape)
    tape.gradient(y, unused)
    return before, during, _names(tape)


def what_can_be_watched(tf):
    def watch(value):
        with tf.GradientTape() as tape:
            return tape.watch(value)

    x = tf.constant(1.0)
    return _each(
        watch,
        nest={"a": [x, (tf.Variable(1.0),)]},
        empty=[],
        integer=tf.constant(1),
        string=tf.constant("a"),
        number=1.0,
        array=np.ones(2),
        none=None,
        list_with_none=[x, None],
    )


def ops_before_watch_are_not_seen(tf):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        early = x * x
        tape.watch(x)
        tape.watch(x)
        y = early * x
    return tape.gradient(y, x)


def unwatched_operand_of_a_recorded_op(tf):
    x, other = tf.constant(3.0), tf.constant(5.0)
    tape, y = _taped(tf, lambda x: x * other, x)
    return tape.gradient(y, [x, other])


def reads_keep_their_values(tf):
    v = tf.Variable([2.0, 3.0])
    with tf.GradientTape() as tape:
        y = v * v
        v.assign_add([10.0, 10.0])
        y += v * v
    v.assign_sub([1.0, 1.0])
    return y, tape.gradient(y, v)


def no_gradient_through_assignment(tf):
    v, w = tf.Variable(1.0), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = v.assign(w * 3) * 2
        made = tf.Variable(w * 2)
        y += made * made
    return tape.gradient(y, [v, w, made])


def variable_slices_and_changing_shapes(tf):
    v = tf.Variable([1.0], shape=tf.TensorShape(None))
    v.assign([[1.0, 2.0], [3.0, 4.0]])
    with tf.GradientTape(persistent=True) as tape:
        y = v[0] * v[:, 1]
        other = tf.constant(1.0)
    zeros = tape.gradient(other, v, unconnected_gradients="zero")
    return tape.gradient(y, v), zeros


# Targets and sources


@differs(
    "TensorFlow fails by accident, on a missing attribute.",
    {"number": Raises("TypeError"), "array": Raises("TypeError")},
)
def nested_sources(tf):
    x, v, unused = tf.constant(2.0), tf.Variable([1.0, 3.0]), tf.Variable(1.0)
    tape, y = _taped(tf, lambda x: x * x * v, x, persistent=True)
    return _each(
        lambda sources: tape.gradient(y, sources),
        tuple=(x, v),
        mapping={"v": v, "x": [x, (unused,)]},
        named=_Pair(v, x),
        repeated=[x, v, x, v],
        empty=[],
        empty_mapping={},
        none=None,
        with_none=[x, None],
        number=1.0,
        array=np.ones(2),
        generator=(source for source in [x]),
    )


@differs(
    "TensorFlow fails by accident, on a missing attribute.",
    {"number": Raises("TypeError"), "array": Raises("TypeError")},
)
def nested_targets(tf):
    x, v = tf.constant([2.0, 3.0]), tf.Variable([1.0, 4.0])
    tape, (a, b) = _taped(tf, lambda x: (x * x, tf.reduce_sum(x * v)), x, persistent=True)
    return _each(
        lambda target: tape.gradient(target, [x, v]),
        list=[a, b],
        mapping={"a": a, "b": (b,)},
        repeated=[a, a],
        source=x,
        source_and_more=[x, a],
        variable=v,
        variable_and_more=[v, b],
        untracked=[a, tf.constant(1.0)],
        empty=[],
        none=None,
        with_none=[a, None],
        number=1.0,
        array=np.ones(2),
    )


@differs("An integer has no gradient, not even for itself.", {"integer": None})
def unwatched_target_as_its_own_source(tf):
    return _each(
        lambda x: _taped(tf, lambda: None)[0].gradient(x, x),
        tensor=tf.constant([1.0, 2.0]),
        variable=tf.Variable([1.0, 2.0]),
        frozen=tf.Variable([1.0, 2.0], trainable=False),
        integer=tf.constant(1),
    )


def intermediate_sources(tf):
    x = tf.constant(2.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        a = x * x
        b = a * a * x
        later = b * 2
    return tape.gradient(b, [x, a, b, later]), tape.gradient([a, b], a), tape.gradient(b, a)


def integers(tf):
    x, n, count = tf.constant(2.5), tf.constant(3), tf.Variable(4)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, n])
        rounded = tf.cast(x, tf.int32)
        y = x * tf.cast(n * count, tf.float32)
        through = tf.cast(rounded, tf.float32)
        square = n * n
    return {
        "target": tape.gradient(rounded, x),
        "among targets": tape.gradient([rounded, y], x),
        "sources": tape.gradient(y, [x, n, count]),
        "through": tape.gradient(through, x),
        "both": tape.gradient(square, n),
        "zeros": tape.gradient(y, [n, count], unconnected_gradients="zero"),
    }


def dtypes_of_gradients(tf):
    def gradient(x):
        tape, y = _taped(tf, lambda x: x * x, x)
        return tape.gradient(y, x)

    names = ("float16", "bfloat16", "float64", "complex64")
    found = {name: gradient(tf.Variable([1.5], dtype=name)) for name in names}
    return found, gradient(tf.constant(1 + 2j)), gradient(tf.zeros([0, 2]))


def output_gradients(tf):
    x = tf.constant([2.0, 3.0])
    tape, (a, b) = _taped(tf, lambda x: (x * x, tf.reduce_sum(x)), x, persistent=True)
    seed = tf.constant([1.0, 10.0])
    return _each(
        lambda case: tape.gradient(case[0], x, output_gradients=case[1]),
        tensor=(a, seed),
        in_a_list=(a, [seed]),
        array=(a, np.float32([1, 10])),
        number=(b, 2.0),
        variable=(a, tf.Variable([1.0, 10.0])),
        several=([a, b], [seed, tf.constant(2.0)]),
        mapping=({"b": b, "a": a}, {"a": seed, "b": 2.0}),
        with_none=([a, b], [seed, None]),
        all_none=([a, b], [None, None]),
        source=(x, seed),
        repeated=([a, a], [seed, seed]),
        too_few=([a, b], [seed]),
        too_many=(a, [seed, seed]),
        scalar_for_vector=(a, tf.constant(2.0)),
        longer=(a, tf.ones([3])),
        higher_rank=(a, tf.ones([2, 2])),
        other_dtype=(a, tf.cast(seed, tf.float64)),
    )


def output_gradients_are_differentiable(tf):
    x, seed = tf.constant([2.0, 3.0]), tf.Variable([1.0, 10.0])
    with tf.GradientTape() as outer:
        tape, y = _taped(tf, lambda x: x * x, x)
        first = tape.gradient(y, x, seed)
    return outer.gradient(first, seed)


def unconnected_gradients(tf):
    x, far, v = tf.constant(2.0), tf.ones([2, 1], tf.float64), tf.Variable([1.0, 2.0])
    tape, y = _taped(tf, lambda x: x * tf.stop_gradient(v), x, persistent=True)
    kinds = tf.UnconnectedGradients
    return _each(
        lambda kind: tape.gradient(y, [x, far, v], unconnected_gradients=kind),
        none=kinds.NONE,
        zero=kinds.ZERO,
        none_by_name="none",
        zero_by_name="zero",
        capitals="ZERO",
        nothing=None,
    )


def zeros_for_none_as_source(tf):
    x = tf.constant(2.0)
    tape, y = _taped(tf, tf.square, x)
    return tape.gradient(y, [x, None], unconnected_gradients="zero")


# Higher orders


def fourth_order(tf):
    def derivatives(x):
        with tf.GradientTape() as t4:
            t4.watch(x)
            with tf.GradientTape() as t3:
                t3.watch(x)
                with tf.GradientTape() as t2:
                    t2.watch(x)
                    t1, y = _taped(tf, lambda x: tf.tanh(x) * tf.exp(x) / x, x)
                    d1 = t1.gradient(y, x)
                d2 = t2.gradient(d1, x)
            d3 = t3.gradient(d2, x)
        return [tf.cast(d, tf.float32) for d in (d1, d2, d3, t4.gradient(d3, x))]

    value = np.array([0.5, -1.5])
    return _each(derivatives, tensor=tf.constant(value), variable=tf.Variable(value))


def persistent_tape_inside_itself(tf):
    x = tf.Variable(0.5)
    found = []
    with tf.GradientTape(persistent=True) as tape:
        y = tf.exp(x * x)
        for _ in range(3):
            y = tape.gradient(y, x)
            found.append(y)
    return found, tape.gradient(y, x), tape.gradient(found[0], x)


def gradient_outside_the_outer_tape(tf):
    x = tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as outer, tf.GradientTape() as inner:
        y = x * x * x
    first = inner.gradient(y, x)
    return first, outer.gradient(first, x), outer.gradient(y, x)


def tapes_watch_different_things(tf):
    x, w = tf.constant(2.0), tf.constant(3.0)
    with tf.GradientTape() as outer:
        outer.watch(w)
        inner, y = _taped(tf, lambda x: tf.sin(x * w) * tf.exp(x), x)
        first = inner.gradient(y, x)
    return first, outer.gradient([first, y], w)


def inner_tape_watches_an_intermediate(tf):
    def derivatives(make):
        x = tf.constant([0.5, 1.5])
        with tf.GradientTape() as outer:
            outer.watch(x)
            middle = make(x)
            inner, y = _taped(tf, lambda m: m * m * m, middle)
            first, beyond = inner.gradient(y, [middle, x])
        return first, beyond, outer.gradient(first, [x, middle])

    return _each(derivatives, saves_output=tf.exp, one_of_two=lambda x: tf.unstack(x * x)[1])


def intermediate_outlives_its_tape(tf):
    x = tf.constant(0.5)
    first, middle = _taped(tf, tf.exp, x)
    second, y = _taped(tf, tf.square, middle)
    found = [first.gradient(middle, x), second.gradient(y, [middle, x])]
    third, y = _taped(tf, tf.sin, middle)
    return found, third.gradient(y, [middle, x])


def exited_out_of_order(tf):
    x = tf.Variable(2.0)
    a, b = tf.GradientTape(persistent=True), tf.GradientTape(persistent=True)
    a.__enter__()
    only_a = x * x
    b.__enter__()
    both = only_a * x
    a.__exit__(None, None, None)
    only_b = both * x
    b.__exit__(None, None, None)
    return [[tape.gradient(y, x) for y in (only_a, both, only_b, x * x)] for tape in (a, b)]


def unused_outputs(tf):
    def derivatives(pick):
        x = tf.constant([[0.5, 1.0], [1.5, 2.0], [2.5, 3.0]])
        with tf.GradientTape() as outer:
            outer.watch(x)
            inner, y = _taped(tf, lambda x: pick(x) ** 3, x)
            first = inner.gradient(y, x)
            penalty = first * first
        return first, outer.gradient(penalty, x)

    labels = tf.constant([[0.25, 0.75]] * 3)
    return _each(
        derivatives,
        unstack=lambda x: tf.unstack(x)[1],
        split=lambda x: tf.split(x, [1, 2])[1],
        two_of_three=lambda x: tf.multiply(*tf.unstack(x)[::2]),
        loss=lambda x: tf.nn.softmax_cross_entropy_with_logits(labels, x),
    )


def outputs_of_one_op_as_sources(tf):
    x = tf.constant([1.0, 2.0, 3.0])
    tape, (a, b, c) = _taped(tf, tf.unstack, x)
    with tape:
        y = a * a * b
    return tape.gradient(y, [a, b, c, x])


# A tape's life


def second_use(tf):
    x = tf.Variable(2.0)
    tape, y = _taped(tf, tf.square, x)
    found = [tape.gradient(y, x), attempt(tape.gradient, y, x)]
    with tape:
        z = x * y
    return found, tape.gradient([y, z], x)


def never_entered(tf):
    x = tf.Variable(2.0)
    return attempt(tf.GradientTape().gradient, x * x, x)


def entered_twice(tf):
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = x * x
        again = attempt(tape.__enter__)
    unseen = y * x
    with tape:
        z = y * x + unseen
    return again, tape.gradient(z, x)


def gradient_inside_the_context(tf):
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        first = tape.gradient(x * x, x)
        second = attempt(tape.gradient, x * x, x)
    return first, second


def use_after_bad_arguments(tf):
    def retry(call):
        x = tf.Variable(2.0)
        tape, y = _taped(tf, tf.square, x)
        return attempt(call, tape, x, y), attempt(tape.gradient, y, x)

    return _each(
        retry,
        target=lambda tape, x, y: tape.gradient(None, x),
        unconnected=lambda tape, x, y: tape.gradient(y, x, unconnected_gradients="some"),
    )


def reset(tf):
    v, w, x = tf.Variable(2.0, name="v"), tf.Variable(1.0, name="w"), tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        early = v * x * w
        tape.reset()
        y = early * v + x * x
    return _names(tape), attempt(tape.reset), tape.gradient(y, [v, w, x])


def stop_recording(tf):
    x = tf.Variable(2.0)
    with tf.GradientTape() as outer, tf.GradientTape() as tape:
        y = x * x
        with tape.stop_recording():
            hidden = y * x
        z = hidden * y
    return tape.gradient(z, x), outer.gradient(z, x)


def stop_recording_when_stopped(tf):
    def stop(tape):
        with tape.stop_recording():
            return None

    x = tf.Variable(2.0)
    exited, y = _taped(tf, tf.square, x)
    found = {"new": attempt(stop, tf.GradientTape()), "exited": attempt(stop, exited)}
    with tf.GradientTape() as tape, tape.stop_recording():
        found["stopped"] = attempt(stop, tape)
    exited.gradient(y, x)
    return {**found, "used": attempt(stop, exited)}


def gradient_while_stopped(tf):
    x = tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as tape:
        y = x * x * x
        with tape.stop_recording():
            first = tape.gradient(y, x)
    return first, tape.gradient(first, x)


def exceptions_inside(tf):
    x = tf.Variable([2.0, 3.0])
    tape, kept = tf.GradientTape(persistent=True), []

    def hide_and_fail():
        with tape.stop_recording():
            raise KeyError

    def record_and_fail():
        with tape:
            kept.append(attempt(hide_and_fail))
            kept.append(attempt(tf.add, x, [1.0, 2.0, 3.0]))
            kept.append(x * x)
            raise IndexError

    error = attempt(record_and_fail)
    return error, kept, tape.gradient(kept[-1], x), tape.gradient(x * x, x)
