"""Which calls share a trace, and what goes in and comes out.

Calls are repeated, since the first ones take the general path and later ones a guard.
"""

import dataclasses
import functools
from collections import OrderedDict, namedtuple

import numpy as np

from tests.probing import attempt, differs

_Pair = namedtuple("Pair", "a b")


class _Plain:
    pass


@dataclasses.dataclass(frozen=True)
class _Settings:
    rate: float


def _counts(tf, *values, **options):
    """How many traces there are after calling with each value in turn."""
    function = tf.function(lambda x: None, autograph=False, **options)
    counts = []
    for value in values:
        for _ in range(3):
            function(value)
        counts.append(function.experimental_get_tracing_count())
    return counts


def _thrice(function, *args, **kwargs):
    return [attempt(function, *args, **kwargs) for _ in range(3)]


def tensors_key_by_dtype_and_shape(tf):
    values = [tf.ones([2]), tf.zeros([2]), tf.ones([3]), tf.ones([3], tf.int32), tf.ones([3, 1])]
    arrays = [np.ones(2, np.float32), np.ones(2), np.float32(1), np.float32(2), np.float64(1)]
    return _counts(tf, *values, *arrays, tf.constant(1.0), np.array(["a"]), np.array(["b"]))


def python_values_key_by_value(tf):
    nans = [float("nan"), float("nan")]
    others = [tf.float32, tf.int32, tf.TensorShape([1]), tf.TensorShape([1]), range(2), range(2)]
    return _counts(tf, 1, 2, 1, "a", b"a", "a", None, 0.5, *nans, 1j, 1j, *others)


@differs(
    "TensorFlow reuses the trace of an equal value, so a result depends on earlier calls.",
    [np.int32(1), np.float32(1), np.True_, "0.0", "-0.0"],
)
def equal_values_that_differ(tf):
    same = tf.function(lambda x: x)
    ones = [_thrice(same, x)[-1] for x in (1, 1.0, True)]
    return ones + [str(_thrice(same, x)[-1].numpy()) for x in (0.0, -0.0)]


def structures_key_by_type_and_content(tf):
    x, y = tf.constant(1.0), tf.constant(2.0)
    sequences = [[x], [y], (x,), [x, y], [[x], y], _Pair(x, y), _Pair(y, x), (x, y), [x, 1], [x, 2]]
    return _counts(tf, *sequences, {"a": x, "b": 1}, {"b": 1, "a": y}, {"a": x, "c": 1}, {})


def objects_key_by_equality(tf):
    first = _Plain()
    return _counts(tf, first, _Plain(), first, _Settings(0.5), _Settings(0.5), _Settings(2.0), len)


def unhashable_arguments(tf):
    return [attempt(_counts, tf, value) for value in ({1}, {1: 1, "a": 2})]


def spec_is_no_argument(tf):
    return tf.function(lambda x: x)(tf.TensorSpec([1]))


def keywords_and_defaults_share_a_trace(tf):
    @tf.function
    def f(x, y=2.0, *, z=3.0):
        return x * y - z

    x = tf.constant(5.0)
    calls = [((x,), {}), ((x, 2.0), {}), ((), {"y": 2.0, "x": x}), ((x,), {"z": 3.0})]
    results = [_thrice(f, *args, **kwargs) for args, kwargs in calls]
    count = f.experimental_get_tracing_count()
    return results, count, _thrice(f, x, z=4.0), _thrice(f, x, 4.0), attempt(f), attempt(f, x, w=1)


def variadic_arguments(tf):
    @tf.function
    def f(first, *rest, **named):
        return first, rest, sorted(named.items())

    x, y = tf.constant(1.0), tf.constant(2.0)
    calls = [((x,), {}), ((x, y), {}), ((x,), {"b": x, "a": y}), ((x,), {"a": x, "b": y})]
    return [_thrice(f, *args, **kwargs) for args, kwargs in calls]


def tensor_default(tf):
    default = tf.constant(3.0)
    f = tf.function(lambda x, y=default: x - y)
    return _thrice(f, tf.constant(1.0)), _thrice(f, tf.constant(1.0), tf.constant(5.0))


def other_callables(tf):
    class Scale:
        def __call__(self, x, by=2.0):
            return x * by

    callables = [Scale(), Scale().__call__, functools.partial(Scale(), by=3.0), tf.square]
    return [_thrice(tf.function(f), tf.constant(5.0)) for f in callables]


def nests_pass_through(tf):
    x, y = tf.constant(1.0), tf.constant([2, 3])
    value = {"z": [x, (y, None)], "a": _Pair(y, OrderedDict(b=x, a=np.ones(2))), "e": []}
    return _thrice(tf.function(lambda x: x), value)


def results_become_tensors(tf):
    values = [1, "a", None, [1.0, None, {"a": True}], tf.Variable(1.0), np.ones(2), (), _Plain()]
    values += [tf.float32, {1}, tf.TensorShape([2]), range(2), _Settings(1.0)]

    def returning(value):
        return tf.function(lambda: value, autograph=False)

    return [_thrice(returning(value)) for value in values]


def input_signature_converts_and_checks(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def f(x, y=2):
        return x * y

    good = [tf.ones([1, 2]), tf.ones([0, 2]), [[1, 2]], np.ones((3, 2)), np.ones((1, 2), int)]
    good += [np.ones((2, 2), np.float32), tf.Variable([[1.0, 3.0]])]
    bad = [tf.ones([2]), tf.ones([1, 3]), tf.ones([1, 2], tf.int32), "a", None]
    x = tf.ones([1, 2])
    others = [_thrice(f, x=x), _thrice(f, x, 2), _thrice(f, x, 3), _thrice(f)]
    return [_thrice(f, x) for x in good + bad], others, f.experimental_get_tracing_count()


def input_signature_of_any_rank(tf):
    f = tf.function(lambda x: (tf.reduce_sum(x), tf.shape(x)), [tf.TensorSpec(None)])
    results = [_thrice(f, tf.ones(shape)) for shape in ([], [3], [2, 0], [1, 2, 3])]
    return results, f.experimental_get_tracing_count()


def nested_input_signature(tf):
    spec = tf.TensorSpec([])
    f = tf.function(lambda x: x, [{"a": [spec, spec]}])
    return [_thrice(f, x) for x in ({"a": [1.0, 2]}, {"a": (1.0, 2)}, {"b": [1, 2]}, {"a": [1]})]


def bad_input_signatures(tf):
    spec = tf.TensorSpec([])
    cases = [
        (lambda x: x, [1]),
        (lambda x: x, spec),
        (lambda x: x, [spec, spec]),
        (lambda x, y: x, [spec]),
        (lambda x, *, y: x, [spec]),
    ]
    return [attempt(lambda case=case: tf.function(*case) and None) for case in cases]


def reduce_retracing(tf):
    seen = []
    f = tf.function(lambda x: seen.append(x.shape) or tf.size(x), reduce_retracing=True)
    shapes = [[2, 3], [4, 3], [5, 3], [5, 4], [2], [1, 1, 1], [2, 3]]
    return [_thrice(f, tf.ones(shape)) for shape in shapes], seen


def most_specific_trace_wins(tf):
    f = tf.function(lambda x: x.shape[0] or -1)
    f(tf.ones([2]))
    f.get_concrete_function(tf.TensorSpec([None]))
    return [_thrice(f, tf.ones([size])) for size in (3, 2, 4, 2)]


def concrete_function(tf):
    f = tf.function(lambda x, k: {"y": x * k, "n": None})
    concrete = f.get_concrete_function(tf.TensorSpec([None]), 2.0)
    x = tf.constant([1.0])
    calls = [(x, 2.0), (x,), ([1.0, 2.0], 2.0), (x, 2), (x, 3.0), (tf.ones([]), 2.0), ()]
    results = [_thrice(concrete, *args) for args in calls]
    described = concrete.output_shapes["y"], concrete.output_dtypes["y"]
    again = f.get_concrete_function(tf.TensorSpec([None]), 2.0) is concrete
    return results, _thrice(concrete, x=x), described, again


def running_eagerly(tf):
    f = tf.function(lambda x: tf.executing_eagerly())
    before = _thrice(f, tf.ones([]))
    tf.config.run_functions_eagerly(True)
    try:
        during = f(tf.ones([])), tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)
    return before, during, f(tf.ones([]))
