"""DLPack with PyTorch and TensorFlow."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow
import torch

import keenflow as tf
from keenflow import runtime
from keenflow.experimental.dlpack import from_dlpack, to_dlpack

NAMES = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "complex128"]
SHAPES = [(), (2, 1, 3), (2, 0)]
every_case = pytest.mark.parametrize(("name", "shape"), [(n, s) for n in NAMES for s in SHAPES])


def sample(name, shape):
    values = np.asarray(np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) % 3)
    return values.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@every_case
def test_pytorch_takes_tensors_without_a_copy(name, shape):
    values = sample(name, shape)
    tensor = tf.constant(values)
    address = np.asarray(tensor, copy=False).ctypes.data
    for theirs in (torch.from_dlpack(tensor), torch.from_dlpack(to_dlpack(tensor))):
        assert (theirs.dtype, theirs.shape) == (getattr(torch, name), shape)
        assert theirs.tolist() == values.tolist()
        assert theirs.data_ptr() == address or not values.size


@every_case
def test_pytorch_gives_tensors_without_a_copy(name, shape):
    values = sample(name, shape)
    theirs = torch.tensor(values.tolist(), dtype=getattr(torch, name))
    for ours in (from_dlpack(theirs), from_dlpack(torch.utils.dlpack.to_dlpack(theirs))):
        assert (ours.dtype, ours.shape) == (name, shape)
        assert np.asarray(ours).tolist() == values.tolist()
        assert runtime.data_pointer(ours) == theirs.data_ptr() or not values.size


def test_a_transposed_pytorch_tensor_is_rejected():
    with pytest.raises(tf.errors.InvalidArgumentError, match="row-major"):
        from_dlpack(torch.ones(2, 3).T)


def test_writing_in_pytorch_leaves_variables_and_constants_alone():
    variable, constant = tf.Variable([1.0, 2.0]), tf.function(lambda: tf.constant([1.0, 2.0]))
    for read in (variable.read_value, constant):
        torch.from_dlpack(read()).zero_()
        assert read().numpy().tolist() == [1, 2]


@every_case
def test_tensorflow_takes_and_gives_tensors_without_a_copy(name, shape):
    values = sample(name, shape)
    given = tensorflow.constant(values)
    ours = from_dlpack(tensorflow.experimental.dlpack.to_dlpack(given))
    back = tensorflow.experimental.dlpack.from_dlpack(to_dlpack(ours))
    for tensor in (ours, back):
        assert (tensor.dtype.name, tuple(tensor.shape)) == (name, shape)
        assert tensor.numpy().tobytes() == values.tobytes()
    addresses = {runtime.data_pointer(x) for x in (ours, from_dlpack(given), from_dlpack(back))}
    assert len(addresses) == 1 or not values.size


def test_tensorflow_computes_on_aligned_memory():
    memory = runtime.allocate_host_array([100], tf.float32)
    memory[:] = 2
    theirs = tensorflow.experimental.dlpack.from_dlpack(to_dlpack(runtime.adopt_array(memory)))
    assert float(tensorflow.reduce_sum(theirs * theirs)) == 400
