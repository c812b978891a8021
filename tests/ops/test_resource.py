"""Variables through their ops."""

import pytest

import keenflow as tf
from keenflow.runtime import Context
from tests.core.fakes import BOX, CPU0, CPU1, BoxDevice, values

PRIVATE = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
ops = tf.raw_ops


@pytest.fixture(autouse=True)
def context():
    with Context(cpu_count=2) as context:
        context.add_device(BoxDevice())
        yield context


def handle(name="v", value=None, **attrs):
    made = ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name=name, **attrs)
    if value is not None:
        ops.AssignVariableOp(resource=made, value=value)
    return made


def read(resource, dtype=tf.float32):
    return ops.ReadVariableOp(resource=resource, dtype=dtype)


def is_initialized(resource):
    return bool(ops.VarIsInitializedOp(resource=resource))


def test_a_handle_is_a_scalar_resource_with_no_value_until_it_is_assigned():
    v = handle()
    assert (v.dtype, v.shape, is_initialized(v)) == (tf.resource, [], False)
    ops.AssignVariableOp(resource=v, value=[1.0])
    assert is_initialized(v)


@pytest.mark.parametrize("name", ["v", ""])
def test_handles_of_one_container_name_and_device_share_storage(name):
    handle(name, 1.0)
    assert values(read(handle(name))) == 1
    assert not is_initialized(handle("other"))
    assert not is_initialized(handle(name, container="other"))
    for elsewhere in (tf.device("CPU:1"), Context()):
        with elsewhere:
            assert not is_initialized(handle(name))


def test_the_anonymous_name_makes_a_private_variable_each_time():
    first, second = handle(PRIVATE, 1.0), handle(PRIVATE, 2.0)
    assert (values(read(first)), values(read(second))) == (1, 2)


def test_a_read_is_a_snapshot():
    v, reads = handle(value=[1.0]), []
    for _ in range(3):
        reads.append(read(v))
        ops.AssignAddVariableOp(resource=v, value=[1.0])
    assert [values(x) for x in reads] == [[1], [2], [3]]


def test_another_dtype_or_shape_is_rejected():
    v = handle(value=[1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="int32"):
        read(v, tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        ops.AssignAddVariableOp(resource=v, value=[1.0, 2.0])
    assert values(read(v)) == [1]


@pytest.mark.parametrize("name", ["v", PRIVATE])
def test_an_unassigned_or_destroyed_variable_cannot_be_read(name):
    with pytest.raises(tf.errors.FailedPreconditionError):
        read(handle(name))
    v = handle(name, 1.0)
    ops.DestroyResourceOp(resource=v)
    with pytest.raises(tf.errors.FailedPreconditionError):
        read(v)


def test_compiled_code_does_not_use_a_destroyed_variable():
    v = tf.Variable([1.0])
    step = tf.function(lambda: v.assign_add([1.0]) * 2, jit_compile=True)
    assert [values(step()), values(step())] == [[4], [6]]
    ops.DestroyResourceOp(resource=v.handle)
    with pytest.raises(tf.errors.FailedPreconditionError):
        step()


def test_a_second_destruction_is_not_found_only_on_request():
    v = handle(value=1.0)
    ops.DestroyResourceOp(resource=v, ignore_lookup_error=False)
    ops.DestroyResourceOp(resource=v)
    with pytest.raises(tf.errors.NotFoundError):
        ops.DestroyResourceOp(resource=v, ignore_lookup_error=False)


@pytest.mark.parametrize("asked", [CPU0, CPU1, BOX])
@pytest.mark.parametrize("home", [CPU0, CPU1, BOX])
def test_an_op_on_a_variable_runs_on_the_variables_device(home, asked):
    with tf.device(home):
        v = handle(value=1.0)
    with tf.device(asked):
        ops.AssignAddVariableOp(resource=v, value=tf.constant(2.0))
        x = read(v)
    assert (values(x), x.device) == (3, home)


def test_a_handle_of_another_kind_is_rejected():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Stack"):
        read(ops.StackV2(max_size=1, elem_type=tf.float32))
    with pytest.raises(tf.errors.InvalidArgumentError, match="handle of a stack"):
        ops.StackCloseV2(handle=handle())


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_handle_that_went_through_an_op_means_the_same_variable(jit_compile):
    v = tf.Variable([1.0])

    @tf.function(jit_compile=jit_compile)
    def step(x):
        v.assign_add(x)
        alias, x = ops.IdentityN(input=[v.handle, x])
        ops.AssignAddVariableOp(resource=alias, value=x)
        return v * 1

    assert [values(step(tf.ones(1))) for _ in range(3)] == [[3], [5], [7]]


def test_compiled_code_keeps_the_writes_before_a_failed_assertion_and_makes_no_later_one():
    v = tf.Variable(0.0)

    @tf.function(jit_compile=True)
    def step():
        v.assign_add(1.0)
        ops.Assert(condition=v < 2, data=["v is", v, tf.range(5)])
        v.assign_add(10.0)

    step()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[v is\] \[12.0\] \[0 1 2\.\.\.\]"):
        step()
    assert values(v) == 12
