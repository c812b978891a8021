import copy
import operator
import pickle

import numpy as np

from tests.probing import attempt


def _describe(v):
    return v, v.name, v.dtype, v.shape, v.trainable


def _each(make, **cases):
    return {name: attempt(make, case) for name, case in cases.items()}


def initial_values(tf):
    return _each(
        lambda value: _describe(tf.Variable(value)),
        float=1.5,
        int=3,
        large_int=2**40,
        bool=True,
        complex=1j,
        string="a",
        strings=[b"a", "bc"],
        empty=[],
        array=np.arange(6.0).reshape(2, 3),
        scalar=np.float16(2),
        tensor=tf.constant([1, 2], tf.uint8),
        tensors=[tf.constant(1.0), 2.0],
        variable=tf.Variable([1.0], trainable=False, name="other"),
        callable=lambda: [1.0, 2.0],
        gives_none=lambda: None,
        none=None,
        ragged=[[1], []],
        mapping={"a": 1},
    )


def dtype_argument(tf):
    return _each(
        lambda case: tf.Variable(case[0], dtype=case[1]),
        widened=(1, tf.float64),
        by_name=([1, 2], "int8"),
        by_numpy=(1.0, np.float16),
        bfloat16=([1.5], tf.bfloat16),
        callable=(lambda: 1, tf.float32),
        array=(np.array([1.5]), tf.float32),
        float_as_int=(1.5, tf.int32),
        string_as_float=("a", tf.float32),
        tensor=(tf.constant(1.0), tf.float64),
        unknown=(1.0, "float5"),
    )


def other_arguments(tf):
    return _each(
        lambda arguments: _describe(tf.Variable([1.0, 2.0], **arguments)),
        named={"name": "weights"},
        scoped={"name": "layer/w"},
        spaced={"name": "two words"},
        empty_name={"name": ""},
        number_as_name={"name": 3},
        frozen={"trainable": False},
        unvalidated={"validate_shape": False},
        shape={"shape": [2]},
        partial_shape={"shape": [None]},
        any_shape={"shape": tf.TensorShape(None)},
        no_shape={"shape": None},
        wrong_shape={"shape": [3]},
        wrong_rank={"shape": []},
        negative_shape={"shape": [-1]},
        bad_constraint={"constraint": 3},
    )


def no_initial_value(tf):
    return attempt(tf.Variable), attempt(tf.Variable, shape=[2], dtype=tf.float32)


def constraint_is_only_kept(tf):
    v = tf.Variable(-1.0, constraint=tf.abs)
    v.assign(-2.0)
    return v, v.constraint is tf.abs, tf.Variable(1.0).constraint


def synchronization_and_aggregation(tf):
    def make(arguments):
        v = tf.Variable(1.0, **arguments)
        v.assign_add(1.0)
        return v, v.trainable, v.synchronization.name, v.aggregation.name

    plain = tf.Variable(1.0)
    when, how = type(plain.synchronization), type(plain.aggregation)
    found = _each(
        make,
        default={},
        none={"synchronization": None, "aggregation": None},
        on_read={"synchronization": when.ON_READ},
        on_read_trainable={"synchronization": when.ON_READ, "trainable": True},
        on_write={"synchronization": when.ON_WRITE, "aggregation": how.MEAN},
        by_number={"synchronization": 2, "aggregation": 1},
        bad_synchronization={"synchronization": "often"},
        bad_aggregation={"aggregation": "sum"},
    )
    return found, [[(x.name, x.value) for x in kind] for kind in (when, how)]


def text(tf):
    return _each(
        lambda v: (repr(v), str(v), f"{v}"),
        scalar=tf.Variable(0.1),
        int=tf.Variable(3, name="step"),
        bool=tf.Variable(True),
        complex=tf.Variable(1j),
        half=tf.Variable(0.1, dtype=tf.float16),
        vector=tf.Variable([1.0, 2.5]),
        matrix=tf.Variable([[1, 2], [3, 4]]),
        empty=tf.Variable([]),
        string=tf.Variable("a"),
        strings=tf.Variable(["a", "b"]),
        any_shape=tf.Variable([1.0], shape=tf.TensorShape(None)),
        partial_shape=tf.Variable([1.0], shape=[None]),
    )


def python_protocols(tf):
    scalar, vector, count = tf.Variable(2.5), tf.Variable([1.0, 2.0]), tf.Variable(1)
    return _each(
        lambda call: call(),
        float=lambda: float(scalar),
        int=lambda: int(scalar),
        complex=lambda: complex(scalar),
        bool=lambda: (bool(scalar), bool(tf.Variable(0))),
        ambiguous=lambda: bool(vector),
        index=lambda: operator.index(count),
        len=lambda: len(vector),
        iterate=lambda: list(vector),
        iterate_scalar=lambda: list(scalar),
        hash=lambda: hash(scalar),
        ref=lambda: ({scalar.ref(): 1}[scalar.ref()], scalar.ref().deref() is scalar),
        array=lambda: (np.array(vector), np.asarray(vector, np.float64), np.array(scalar)),
        numpy=lambda: (scalar.numpy(), vector.numpy(), tf.Variable("a").numpy()),
        equal=lambda: vector == [1.0, 3.0],
        operators=lambda: (vector + 1, 1 - vector, np.float32([2, 3]) * vector, -scalar),
        kinds=lambda: (tf.is_tensor(scalar), isinstance(scalar, tf.Tensor)),
        reads=lambda: (vector.value(), tf.convert_to_tensor(vector), tf.identity(vector)),
        read_as_other_dtype=lambda: tf.convert_to_tensor(vector, tf.float64),
        handle=lambda: (vector.handle.dtype, vector.handle.shape, vector.get_shape()),
    )


def augmented_assignment(tf):
    def apply(name):
        v = tf.Variable([[2.0]])
        return attempt(getattr(operator, name), v, [[2.0]]), v

    names = "iadd isub imul itruediv ifloordiv imod ipow imatmul"
    return {name: apply(name) for name in names.split()}


def slicing(tf):
    v = tf.Variable(np.arange(6.0).reshape(2, 3))
    row = v[0]
    parts = [v[1, 2], v[:, ::-1], v[..., None], v[tf.constant(1)], attempt(lambda: v[2])]
    v.assign_add(tf.ones_like(v))
    return row, parts, attempt(operator.setitem, v, 0, 1.0)


def updates(tf):
    def apply(case):
        found = []
        for method in ("assign", "assign_add", "assign_sub"):
            v = tf.Variable(case[0])
            found.append((attempt(getattr(v, method), case[1]), v))
        return found

    return _each(
        apply,
        list=([1.0, 2.0], [3, 4]),
        array=([1.0, 2.0], np.array([3.0, 4.0])),
        variable=([1.0], tf.Variable([5.0])),
        wraps=(np.uint8(200), 250),
        overflows=(3e38, 3e38),
        string=("a", "b"),
        bool=(True, False),
        scalar_for_vector=([1.0, 2.0], 1.0),
        vector_for_scalar=(1.0, [1.0]),
        longer=([1.0], [1.0, 2.0]),
        float_for_int=(1, 1.5),
        tensor_of_other_dtype=(1.0, tf.constant(1)),
        string_for_float=(1.0, "a"),
        none=(1.0, None),
    )


def what_an_update_returns(tf):
    v = tf.Variable(1.0)
    first = v.assign(2.0)
    seen = first.numpy(), isinstance(first, tf.Variable)
    first.assign_add(1.0).assign_sub(0.5)
    silent = [m(4.0, read_value=False) for m in (v.assign_add, v.assign_sub)]
    silent.append(v.assign(v * 2, use_locking=True, name="twice", read_value=False))
    return seen, first, v, silent


def shapes_that_vary(tf):
    def apply(arguments):
        v = tf.Variable([1.0], **arguments)
        steps = [
            (v.assign, [1.0, 2.0]),
            (v.assign_add, [1.0, 1.0]),
            (v.assign_add, [1.0]),
            (v.assign, [[3.0]]),
        ]
        return [(attempt(lambda m=m, x=x: m(x).numpy()), v.numpy(), v.shape) for m, x in steps]

    return _each(
        apply,
        any={"shape": tf.TensorShape(None)},
        vector={"shape": [None]},
        none={"shape": None},
        unvalidated={"validate_shape": False},
    )


def reads_are_snapshots(tf):
    array = np.float32([1, 2])
    v = tf.Variable(array)
    array[0] = 9
    v.assign_add([1.0, 1.0])
    seen = [v.read_value(), v.numpy(), np.array(v), v[:], tf.reshape(v, [2, 1]), tf.Variable(v)]
    v.assign_add([1.0, 1.0])
    given = tf.constant([5.0, 6.0])
    v.assign(given)
    v.assign_sub(v)
    v.numpy()[0] = 7
    return seen, given, v


def copies(tf):
    def apply(duplicate):
        v = tf.Variable([1.0], name="w", trainable=False)
        twin = duplicate(v)
        twin.assign_add([1.0])
        return v, _describe(twin), twin is v

    return _each(
        apply,
        shallow=copy.copy,
        deep=copy.deepcopy,
        pickled=lambda v: pickle.loads(pickle.dumps(v)),
    )


def deep_copy_keeps_sharing(tf):
    v = tf.Variable(["a"])
    first, second = copy.deepcopy([v, v])
    return first, first is second
