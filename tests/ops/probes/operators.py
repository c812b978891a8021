import operator

import numpy as np

from tests.probing import Raises, attempt, differs

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def _apply(names, pairs):
    return {name: [attempt(getattr(operator, name), *pair) for pair in pairs] for name in names}


def a_plain_value_on_the_right(tf):
    plain = (2, 2.5, [2, 3], np.float64(2), np.array([2, 3]), "a", None)
    tensors = tf.constant([7, -7]), tf.constant([7.0, 0.5])
    return _apply(ARITHMETIC + COMPARISONS, [(x, y) for x in tensors for y in plain])


def a_plain_value_on_the_left(tf):
    plain = (7, 7.5, [7, 8], np.float64(7), np.array([7, 8]))
    tensors = tf.constant([2, 3]), tf.constant([2.0, 0.5])
    return _apply(ARITHMETIC + COMPARISONS, [(x, y) for x in plain for y in tensors])


def variables(tf):
    v, x = tf.Variable([3.0, 0.5]), tf.constant([2.0, 0.5])
    unary = -v, abs(v), v[0], list(v)
    return _apply(ARITHMETIC + COMPARISONS, [(v, x), (x, v), (v, v), (v, 2), (2, v)]), unary


def mixed_dtypes(tf):
    x = tf.constant(1.0)
    return _apply(ARITHMETIC + COMPARISONS, [(x, tf.constant(1)), (x, tf.constant(1, tf.float64))])


def bits_and_truth_values(tf):
    truth, bits = tf.constant([True, False]), tf.constant([12, -3])
    pairs = [(truth, True), (False, truth), (bits, 6), (6, bits), (truth, 1), (truth, bits)]
    return _apply(("and_", "or_", "xor"), pairs)


def matrix_products(tf):
    x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    return _apply(["matmul"], [(x, x), (x, [[1], [2]]), ([[1, 2]], x), (np.eye(2), x)])


def iteration(tf):
    x = tf.constant([[1, 2], [3, 4]])
    return list(x), list(reversed(x)), list(x[:0]), 2 in x[0], attempt(iter, x[0, 0])


def builtins(tf):
    x = tf.constant([1.26, -2.5])
    return round(x), sum(x), attempt(pow, x, 2, 3), attempt(divmod, x, 2), attempt(operator.pos, x)


def functions_of_plain_values(tf):
    names = ("add", "subtract", "multiply", "divide", "truediv", "maximum", "pow", "less", "equal")
    names += ("floordiv", "floormod", "divide_no_nan", "multiply_no_nan", "logical_and")
    x = tf.constant(2.0)
    pairs = (3, x), (x, 3), (3, 2), (3.0, 2), (3, 2.0), (np.ones(1), x), (True, False)
    return {name: [attempt(getattr(tf.math, name), *pair) for pair in pairs] for name in names}


def parts_of_real_numbers(tf):
    functions = tf.math.real, tf.math.imag, tf.math.conj, tf.round
    return [[f(x) for f in functions] for x in (1.5, tf.constant([2], tf.int8))]


def where_with_plain_values(tf):
    x = tf.constant([2.0, 3.0], tf.float64)
    pairs = (1, 2), (1.0, 2), (1, 2.0), (0, x), (x, 0), ("a", "b"), (np.ones(2, "f4"), x)
    return [attempt(tf.where, [True, False], *pair) for pair in pairs]


def add_n_of_iterables(tf):
    x = tf.constant([1, 2])
    return [attempt(tf.add_n, inputs) for inputs in (x, [1, 2], (x for _ in range(3)), [x], 1)]


def product_of_masks(tf):
    def products(a, b):
        return [a * b, a * True, True * b, a * np.array([True, True, False])]

    masks = tf.constant([True, False, True]), tf.constant([True, True, False])
    return products(*masks), tf.function(products)(*masks)


@differs("TensorFlow's result is bool, which loses the numbers.", Raises("InvalidArgumentError"))
def product_of_a_mask_and_numbers(tf):
    return tf.constant([2.5, 3.0]) * tf.constant([True, False])


@differs("TensorFlow drops the number's high bits.", Raises("InvalidArgumentError"))
def sum_with_an_integer_that_is_too_wide(tf):
    return tf.constant(1) + 2**40
