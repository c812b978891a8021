"""Tensors made of memory that exists, and the memory of tensors."""

import ctypes

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime

Rejected = tf.errors.InvalidArgumentError


class Block:
    """The float32 numbers 0 to 5, and a count of the times that they were freed."""

    def __init__(self):
        self.elements = np.arange(6, dtype=np.float32)
        self.freed = 0

    def free(self):
        self.freed += 1

    def adopt(self, **changes):
        given = {"address": self.elements.ctypes.data, "size": 24, "shape": [3, 2]}
        given |= {"dtype": tf.float32, "deallocator": self.free}
        return runtime.adopt_memory(**given | changes)


def test_allocated_memory_is_filled_and_becomes_a_tensor_without_a_copy():
    memory = runtime.allocate_host_array([2, 2], tf.float32)
    memory[...] = [[1, 2], [3, 4]]
    tensor = runtime.adopt_array(memory)
    assert (tensor @ tensor).numpy().tolist() == [[7, 10], [15, 22]]
    assert runtime.data_pointer(tensor) == memory.ctypes.data
    assert memory.ctypes.data % 64 == 0


def test_a_shape_with_a_zero_is_valid_and_has_no_elements():
    allocated = runtime.adopt_array(runtime.allocate_host_array([2, 0], tf.float32))
    for tensor in (allocated, Block().adopt(address=0, size=0, shape=[2, 0])):
        assert tensor.shape == [2, 0] and tf.size(tensor) == runtime.memory_size(tensor) == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        ([2], tf.string, Rejected),
        ([-2], tf.int32, Rejected),
        ([None], tf.int32, Rejected),
        ([1] * 65, tf.int32, Rejected),
        ([1 << 40, 1 << 40], tf.int32, tf.errors.ResourceExhaustedError),
    ],
)
def test_an_impossible_allocation_is_refused(shape, dtype, error):
    with pytest.raises(error):
        runtime.allocate_host_array(shape, dtype)


@pytest.mark.parametrize("array", [np.ones((2, 3)).T, np.ones(2, ">f4"), np.array(["a"])])
def test_an_array_that_would_need_a_copy_is_not_adopted(array):
    with pytest.raises(Rejected):
        runtime.adopt_array(array)


def test_debug_info_gives_the_dims_and_the_size_is_that_of_the_elements():
    tensor = tf.ones([3, 2])
    assert runtime.debug_info(tensor) == ((3, 2), tf.float32, tensor.device)
    assert runtime.memory_size(tensor) == 24
    with pytest.raises(Rejected, match="eager tensor"):
        runtime.debug_info(None)


def test_adopted_memory_is_shared_and_freed_once_when_its_last_user_goes():
    block = Block()
    tensor = block.adopt()
    assert runtime.data_pointer(tensor) == block.elements.ctypes.data
    view, exported = tf.transpose(tensor), np.from_dlpack(tensor)
    del tensor
    assert view.numpy().tolist() == [[0, 2, 4], [1, 3, 5]]
    del view
    assert block.freed == 0
    del exported
    assert block.freed == 1


def test_memory_is_adopted_on_the_cpu_that_is_named():
    with runtime.Context(cpu_count=2):
        assert Block().adopt(device="CPU:1").device.endswith("/device:CPU:1")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"size": 23}, Rejected, "needs 24 bytes, not 23"),
        ({"address": 0}, Rejected, "address"),
        ({"address": 1 << 64}, Rejected, "address"),
        ({"address": "here"}, TypeError, "integer"),
        ({"dtype": tf.string}, Rejected, "not plain memory"),
        ({"shape": None}, Rejected, "known shape"),
        ({"device": "CPU:7"}, Rejected, "CPU:7"),
    ],
)
def test_memory_that_cannot_be_adopted_is_freed_once(changes, error, message):
    block = Block()
    with pytest.raises(error, match=message):
        block.adopt(**changes)
    assert block.freed == 1


def test_compiled_updates_leave_adopted_memory_alone():
    block = Block()
    variable = tf.Variable(block.adopt())
    step = tf.function(lambda: variable.assign(variable * 2), jit_compile=True)
    step()
    assert step().numpy().ravel().tolist() == [0, 4, 8, 12, 16, 20]
    assert block.elements.tolist() == [0, 1, 2, 3, 4, 5]


def test_the_pointer_of_a_view_is_stable_and_gives_row_major_elements():
    tensor = tf.transpose(tf.constant([[1, 2], [3, 4]]))
    address = runtime.data_pointer(tensor)
    assert runtime.data_pointer(tensor) == address
    assert list((ctypes.c_int32 * 4).from_address(address)) == [1, 3, 2, 4]


@pytest.mark.parametrize("ask", [runtime.data_pointer, runtime.memory_size])
def test_only_tensors_of_plain_dtypes_have_a_pointer_and_a_size(ask):
    for value in (tf.Variable(1.0).handle, tf.constant("a"), None):
        with pytest.raises(Rejected):
            ask(value)
