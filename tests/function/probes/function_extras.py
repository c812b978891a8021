"""What libraries of modules ask of `tf.function`."""

import copy
import functools
import inspect
import re

from tests.probing import attempt


def _plus_one(function):
    return functools.wraps(function)(lambda *args: function(*args) + 1)


def decorating_in_place(tf):
    f = tf.function(lambda x: 2 * x)
    f._decorate(_plus_one)
    return f(tf.constant(3)), attempt(f._decorate, _plus_one)


def a_method_is_a_function(tf):
    class Model:
        @tf.function
        def forward(self):
            return tf.constant(1)

    model = Model()
    return isinstance(model.forward, type(Model.forward)), copy.copy(model.forward)()


def a_method_has_its_python_signature(tf):
    class Model:
        @tf.function
        def forward(self, x, training=False):
            return x

    model = Model()
    return str(inspect.signature(model.forward))


def hints_change_nothing(tf):
    hints = {"api_implements": "double", "api_preferred_device": "GPU"}
    hinted = tf.function(lambda x: 2 * x, experimental_attributes=hints)
    named = tf.function(lambda x: 3 * x, experimental_implements="triple")

    @tf.function
    def outer(x):
        trace = hinted.get_concrete_function(x)
        trace.add_to_graph()
        trace.add_gradient_functions_to_graph()
        return named(x)

    x = tf.constant(1.0)
    return hinted(x), outer(x), attempt(tf.function, abs, experimental_attributes={"other": 1})


def cudnn_is_traced(tf):
    def shapes(state, **attrs):
        def run():
            x, h = tf.zeros([5, 3, 2]), tf.zeros(state)
            return list(tf.raw_ops.CudnnRNN(input=x, input_h=h, input_c=h, params=[0.0], **attrs))

        return tf.function(run).get_concrete_function().output_shapes

    options = [{}, {"rnn_mode": "gru"}, {"direction": "bidirectional"}]
    return [shapes([1, 3, 4], **attrs) for attrs in options], attempt(shapes, [3])


def reshape_errors_that_programs_match(tf):
    errors = [attempt(tf.reshape, [1, 2, 3], shape) for shape in ([2, 2], [2, -1], [1, -2])]
    pattern = r"nput to reshape.*? (has|of) \d+|ize \d must be non-negative, not -\d"
    return [re.search(pattern, error.message)[0] for error in errors]


def a_function_has_the_attributes_of_its_callable(tf):
    class Model:
        def __init__(self):
            self.weight, self._cache, self.input_signature = tf.Variable(2.0), None, "its own"

        def __call__(self, x):
            return self.weight * x

    model = Model()
    f = tf.function(model)
    return f.weight is model.weight, f(3.0), tf.function(f)(4.0)
