"""`tf.variable_creator_scope`."""

import abc
import threading

from tests.probing import attempt


def _scaling(factor, order):
    def create(next_creator, initial_value, **settings):
        order.append(factor)
        return next_creator(initial_value=initial_value * factor, **settings)

    return create


def settings_that_a_creator_gets(tf):
    def show(next_creator, **settings):
        return {name: str(value) for name, value in sorted(settings.items())}

    with tf.variable_creator_scope(show):
        return tf.Variable(1.0), tf.Variable(2.0, False, name="v", aggregation=None)


def the_innermost_creator_is_first(tf):
    order = []
    with tf.variable_creator_scope(_scaling(2, order)):
        with tf.variable_creator_scope(_scaling(3, order)):
            both = tf.Variable(1.0)
        outer = tf.Variable(1.0)
    return order, both, outer, tf.Variable(1.0)


def a_creator_may_return_an_old_variable(tf):
    old = tf.Variable(1.0)
    with tf.variable_creator_scope(lambda next_creator, **settings: old):
        return tf.Variable(2.0) is old, old


def a_creator_may_leave_settings_out(tf):
    with tf.variable_creator_scope(lambda next_creator, **settings: next_creator(initial_value=3)):
        return tf.Variable(2.0)


def a_creator_may_pass_more_on(tf):
    with tf.variable_creator_scope(lambda make, **settings: make(own=1, **settings)):
        return tf.Variable(2.0)


def creators_reach_into_functions(tf):
    kept = []

    @tf.function(autograph=False)
    def read():
        if not kept:
            kept.append(tf.Variable(1.0))
        return kept[0] + 0

    with tf.variable_creator_scope(_scaling(2, [])):
        return read()


def creators_belong_to_their_thread(tf):
    made = []
    with tf.variable_creator_scope(_scaling(2, [])):
        thread = threading.Thread(target=lambda: made.append(tf.Variable(1.0)))
        thread.start()
        thread.join()
    return made


def an_error_leaves_the_scope(tf):
    def fail():
        with tf.variable_creator_scope(lambda next_creator, **settings: 1 / 0):
            tf.Variable(1.0)

    return attempt(fail), tf.Variable(1.0)


def subclasses_do_not_ask_the_creators(tf):
    class Base(abc.ABC):  # noqa: B024
        pass

    class Wrapper(tf.Variable, Base):
        def __init__(self, inner):
            self.inner = inner

    with tf.variable_creator_scope(_scaling(2, [])):
        made = Wrapper(3.0)
    return made.inner, isinstance(made, tf.Variable), isinstance(made, Base)


def what_a_variable_says_of_itself(tf):
    v = tf.Variable([1.0, 2.0], shape=[None])
    before = v.shape
    v.set_shape([2])
    return {
        "shapes": [before, v.shape, attempt(v.set_shape, [3]), attempt(v.assign, [1.0])],
        "traced": tf.function(lambda: v.shape.as_list())(),
        "initializer": [v.initializer, attempt(lambda: v.initial_value), v.is_initialized()],
        "ref": [v.ref() == v.experimental_ref(), v.experimental_ref().deref() is v],
        "settings": [v.synchronization.name, v.aggregation.name],
        "bad settings": [
            attempt(tf.Variable, 1, **{x: 9}) for x in ("synchronization", "aggregation")
        ],
    }
