"""A user's own ops."""

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from tests.core.fakes import own_op, values

Invalid, Internal = tf.errors.InvalidArgumentError, tf.errors.InternalError
each_mode = pytest.mark.parametrize(
    "staged",
    [lambda f: f, tf.function, tf.function(jit_compile=True)],
    ids=["eager", "function", "compiled"],
)


@pytest.fixture
def power():
    def gradient(op, upstream):
        n = op.get_attr("n")
        return upstream * n * function(x=op.inputs[0], n=n - 1)

    with own_op(
        "IntegerPower",
        lambda x, n: x**n,
        "x: T",
        "y: T",
        types={"T": [tf.float32, "float64"]},
        attrs={"n": 2},
        shape=lambda x, n: x,
        gradient=gradient,
    ) as function:
        yield function


def test_it_runs_by_name_and_in_raw_ops(power):
    assert tf.raw_ops.IntegerPower is power
    assert "IntegerPower" in dir(tf.raw_ops)
    op = runtime.Context().op("IntegerPower").add_input(np.float64(2)).set_attr("n", 3)
    assert [(values(y), y.dtype) for y in op.execute()] == [(8, tf.float64)]
    assert values(power(x=[3.0])) == [9]
    with pytest.raises(Invalid, match="allowed values"):
        power(x=3)


@each_mode
def test_it_has_gradients_of_any_order(power, staged):
    @staged
    def derivatives(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = power(x=x + 1, n=3) * 2
            slope = inner.gradient(y, x)
        return y, slope, outer.gradient(slope, x)

    assert values(derivatives(tf.constant([1.0, 2.0]))) == [[16, 54], [24, 54], [24, 36]]


def test_compiled_code_follows_changing_sizes(power):
    signature = [tf.TensorSpec([None])]
    function = tf.function(lambda x: power(x=x + 1) + 1, signature, jit_compile=True)
    assert function.get_concrete_function().structured_outputs.shape.as_list() == [None]
    for size in (1, 2, 3, 5, 8, 2, 0):
        assert values(function(tf.ones(size))) == [5] * size


@each_mode
def test_without_a_shape_rule_the_shape_may_depend_on_data(staged):
    with own_op("Distinct", np.unique) as distinct:
        function = staged(lambda x: distinct(x=x * 2) + 1)
        assert values(function(tf.constant([1.0, 1.0]))) == [3]
        assert values(function(tf.constant([2.0, 1.0]))) == [3, 5]


def test_without_a_gradient_a_tape_says_so():
    x = tf.Variable(1.0)
    with own_op("Opaque", np.sin) as opaque, tf.GradientTape() as tape:
        y = opaque(x=x)
    with pytest.raises(LookupError, match="Opaque"):
        tape.gradient(y, x)


@each_mode
def test_lists_several_outputs_and_required_attributes(staged):
    def gradient(op, total, *scaled):
        return [total + g * op.get_attr("by")[0] for g in scaled[:-1]]

    with own_op(
        "Scaled",
        lambda *xs, by, out: [sum(xs), *[x * by[0] for x in xs], len(xs)],
        "xs: N*float32",
        "total: float32, scaled: N*float32, count: out",
        types={"out": [tf.int32, tf.int64]},
        attrs={"by": list[float]},
        gradient=gradient,
    ) as scaled:
        x = tf.Variable(2.0)
        with tf.GradientTape() as tape:
            result = staged(lambda: scaled(xs=[x, 3], by=[10], out=tf.int64))()
        with pytest.raises(TypeError, match="by"):
            scaled(xs=[x], out=tf.int64)
    assert (values(result.total), values(result.scaled), values(result.count)) == (5, [20, 30], 2)
    assert result.count.dtype is tf.int64
    assert values(tape.gradient(result.scaled[0], x)) == 10


@each_mode
def test_a_stateful_op_runs_each_time_in_order_and_never_while_tracing(staged):
    seen = []
    with own_op("Note", lambda x: seen.append(x.item()), "x: string", "", stateful=True) as note:
        function = staged(lambda: [note(x=word) for word in "aab"])
        function(), function()
    assert seen == [b"a", b"a", b"b"] * 2


@each_mode
def test_a_kernel_cannot_change_its_inputs_or_its_earlier_outputs(staged):
    buffer = np.zeros(2, np.float32)

    def kernel(x):
        buffer[:] = x
        x[:] = -1
        return buffer

    with own_op("Reuses", kernel, shape=lambda x: x) as reuses:
        function = staged(lambda x: reuses(x=x))
        x, v = tf.constant([1.0, 2.0]), tf.Variable([3.0, 4.0])
        results = [function(x), function(v)]
    buffer[:] = 0
    assert values(results) == values([x, v]) == [[1, 2], [3, 4]]


@each_mode
def test_a_kernel_can_call_ops_unseen_by_the_trace(staged):
    with own_op("Inner", lambda x: tf.square(x) + 1, shape=lambda x: x) as inner:
        assert values(staged(lambda x: inner(x=x) * inner(x=1.0))(tf.constant(3.0))) == 20


@each_mode
@pytest.mark.parametrize(
    ("kernel", "error", "cause"),
    [
        (lambda x: x[:1], Internal, "shape rule"),
        (lambda x: x * 1j, Internal, "float32"),
        (lambda x: None, Internal, "float32"),
        (lambda x: ["a", "b"], Internal, "float32"),
        (lambda x: {}["the cause"], Invalid, "the cause"),
    ],
)
def test_a_faulty_kernel_is_an_error_that_names_the_op(staged, kernel, error, cause):
    with (
        own_op("Faulty", kernel, shape=lambda x: x) as faulty,
        pytest.raises(error, match=f"{cause}.*Faulty"),
    ):
        staged(lambda x: faulty(x=x) + x)(tf.ones(2))


def test_a_shape_rule_rejects_inputs_eagerly_and_in_a_trace():
    with own_op("OfVector", lambda x: x, shape=lambda x: x.with_rank(1)) as of_vector:
        with pytest.raises(Invalid, match=r"rank 1.*OfVector"):
            of_vector(x=1.0)
        with pytest.raises(ValueError, match="rank 1"):
            tf.function(lambda: of_vector(x=1.0))()


def test_lists_that_share_a_length_must_be_equally_long():
    with own_op("Paired", lambda *xs: sum(xs), "a: N*float32, b: N*float32") as paired:
        assert values(paired(a=[1, 2], b=[3, 4])) == 10
        with pytest.raises(ValueError, match="equally long"):
            paired(a=[1], b=[2, 3, 4])
        op = runtime.Context().op("Paired").add_input_list([1])
        with pytest.raises(Invalid, match="'N'"):
            op.add_input_list([2, 3, 4]).execute()


def test_strings_become_bytes():
    with own_op("Spell", lambda x: [str(n) for n in x], "x: int32", "y: string") as spell:
        assert values(spell(x=[1, 20])) == [b"1", b"20"]


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "lower"},
        {"name": "Bad name"},
        {"inputs": "x"},
        {"inputs": "x: T"},
        {"inputs": "x: resource"},
        {"inputs": "x: float32, x: float32"},
        {"inputs": "name: float32"},
        {"inputs": "a b: float32"},
        {"inputs": "x: N*float32, z: K*float32"},
        {"outputs": "y: N*float32"},
        {"attrs": {"x": 1}},
        {"attrs": {"k": None}},
        {"attrs": {"k": dict}},
        {"attrs": {"k": [1, "a"]}},
        {"inputs": "x: T", "types": {"T": []}},
    ],
    ids=str,
)
def test_a_bad_declaration_is_rejected_and_leaves_nothing(changes):
    given = {
        "name": "Bad",
        "kernel": abs,
        "inputs": "x: float32",
        "outputs": "y: float32",
    } | changes
    with pytest.raises(Invalid):
        runtime.register_op(**given)
    assert not hasattr(tf.raw_ops, given["name"])


def test_a_name_is_taken_until_it_is_freed_and_built_in_ones_never_are():
    with own_op("Twice", lambda x: x * 2):
        function = tf.function(lambda x: tf.raw_ops.Twice(x=x))
        assert values(function(tf.ones([]))) == 2
        for name in ("Twice", "MatMul"):
            with pytest.raises(tf.errors.AlreadyExistsError):
                runtime.register_op(name, abs, inputs="", outputs="")
    assert not hasattr(tf.raw_ops, "Twice")
    with own_op("Twice", lambda x: x * 3):
        assert (values(tf.raw_ops.Twice(x=1.0)), values(function(tf.ones([])))) == (3, 2)
    with pytest.raises(tf.errors.NotFoundError):
        runtime.unregister_op("MatMul")
