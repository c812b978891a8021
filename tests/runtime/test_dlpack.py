"""DLPack with NumPy and JAX, and with capsules that are read and made here, field by field."""

import ctypes
import gc
import struct
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.experimental.dlpack import from_dlpack, to_dlpack
from tests.threads import together

Rejected = tf.errors.InvalidArgumentError
# DLPack's code and bits for each dtype, from dlpack.h.
TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
}
SHAPES = [(), (3,), (2, 1, 3), (0,), (2, 0, 3)]
FIELDS = ("data", "device", "index", "ndim", "code", "bits", "lanes", "shape", "strides", "offset")
LAYOUT = "PiiiBBHPPQ"


def python_function(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


name_of = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
pointer_of = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
rename = python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def read(address, layout):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def fields_of(capsule):
    fields = dict(zip(FIELDS, read(pointer_of(capsule, b"dltensor"), LAYOUT), strict=True))
    for name in ("shape", "strides"):
        fields[name] = read(fields[name], f"{fields['ndim']}q") if fields[name] else ()
    return fields


class Producer:
    """A capsule on the float32 numbers 0 to 5, and a count of the calls of its deleter."""

    def __init__(self, shape=(2, 3), strides=(), version=None, **changes):
        self.deleted = 0
        self.elements = np.arange(6, dtype=np.float32)
        self.sizes = np.array([*shape, *strides], np.int64)
        sizes = self.sizes.ctypes.data
        values = [self.elements.ctypes.data, 1, 0, len(shape), 2, 32, 1, sizes, 0, 0]
        fields = dict(zip(FIELDS, values, strict=True)) | changes
        fields["strides"] = sizes + 8 * len(shape) if strides else 0
        self.deleter = Deleter(self.delete)
        deleter = ctypes.cast(self.deleter, ctypes.c_void_p).value
        if version is None:
            data = struct.pack(LAYOUT + "PP", *fields.values(), 0, deleter)
        else:
            data = struct.pack("IIPPQ" + LAYOUT, *version, 0, deleter, 0, *fields.values())
        self.managed = ctypes.create_string_buffer(data)
        name = b"dltensor" if version is None else b"dltensor_versioned"
        self.capsule = new_capsule(ctypes.addressof(self.managed), name, None)

    def delete(self, managed):
        self.deleted += 1


def sample(name, shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape) + 1
    values = values * (1 + 2j) if "complex" in name else values % 2 if name == "bool" else values
    return np.asarray(values).astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def address_of(tensor):
    return np.asarray(tensor, copy=False).ctypes.data


def scribble(tensor):
    """Overwrites an export with ones, as a consumer that knows no read-only flag may."""
    capsule = to_dlpack(tensor)
    ctypes.memset(fields_of(capsule)["data"], 1, runtime.memory_size(tensor))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", TYPES)
def test_every_plain_dtype_and_shape_round_trips_with_row_major_strides(name, shape):
    values = sample(name, shape)
    tensor = tf.constant(values)
    capsule = to_dlpack(tensor)
    fields = fields_of(capsule)
    assert (fields["code"], fields["bits"]) == TYPES[name]
    assert (fields["device"], fields["index"], fields["lanes"], fields["offset"]) == (1, 0, 1, 0)
    assert fields["shape"] == shape
    assert fields["strides"] in ((), tuple(np.prod(shape[i + 1 :]) for i in range(len(shape))))
    for back in (from_dlpack(capsule), from_dlpack(tensor)):
        assert back.dtype == name and back.shape == shape
        assert np.asarray(back).tobytes() == values.tobytes()


def compiled_result():
    return tf.function(lambda x: x * 2, jit_compile=True)(tf.ones([4]))


def on_second_cpu(asynchronous=False):
    with runtime.Context(cpu_count=2, asynchronous=asynchronous), tf.device("CPU:1"):
        return tf.ones([4]) * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.constant([[1.0, 2.0]]),
        lambda: tf.constant(np.ones(3)),
        lambda: tf.ones([2, 2]) @ tf.ones([2, 2]),
        lambda: tf.reshape(tf.range(6), [2, 3])[1],
        compiled_result,
        on_second_cpu,
        lambda: on_second_cpu(asynchronous=True),
    ],
)
def test_export_shares_the_memory_that_the_tensor_had(make):
    tensor = make()
    address = address_of(tensor)
    assert fields_of(to_dlpack(tensor))["data"] == address
    assert np.from_dlpack(tensor, copy=False).ctypes.data == address
    assert address_of(from_dlpack(to_dlpack(tensor))) == address


@pytest.mark.parametrize(
    "view",
    [tf.transpose, lambda x: x[::-1], lambda x: x[:, ::2], lambda x: tf.broadcast_to(x, [2, 2, 3])],
)
def test_a_strided_view_is_made_row_major_once(view):
    tensor = view(tf.constant(sample("int32", (2, 3))))
    expected = tensor.numpy().tolist()
    first, second = np.from_dlpack(tensor), np.from_dlpack(tensor)
    assert first.flags.c_contiguous and first.tolist() == tensor.numpy().tolist() == expected
    assert first.ctypes.data == second.ctypes.data == address_of(tensor)


def test_threads_that_export_one_tensor_get_the_same_memory():
    tensor = tf.transpose(tf.ones([200, 300]))
    arrays = together(*[lambda: np.from_dlpack(tensor)] * 4)
    assert {array.ctypes.data for array in arrays} == {address_of(tensor)}


def test_exported_data_lives_until_the_deleter_runs_on_any_thread():
    source = np.arange(4.0)
    alive = weakref.ref(source)
    capsule = to_dlpack(runtime.adopt_array(source))
    managed = pointer_of(capsule, b"dltensor")
    data = fields_of(capsule)["data"]
    rename(capsule, b"used_dltensor")
    del source, capsule
    gc.collect()
    assert alive() is not None and read(data, "4d") == (0, 1, 2, 3)
    # ctypes lets go of the GIL for this call, as a C++ consumer's thread would not hold it.
    thread = threading.Thread(target=Deleter(read(managed, LAYOUT + "PP")[-1]), args=[managed])
    thread.start()
    thread.join()
    assert alive() is None


def test_a_capsule_that_is_never_consumed_frees_its_data():
    source = np.arange(4.0)
    alive = weakref.ref(source)
    capsule = to_dlpack(runtime.adopt_array(source))
    del source
    assert alive() is not None
    del capsule
    assert alive() is None


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_named_dltensor_and_is_consumed_once(version):
    capsule = tf.constant([1, 2]).__dlpack__(max_version=version)
    name = b"dltensor" if version is None else b"dltensor_versioned"
    assert name_of(capsule) == name
    tensor = from_dlpack(capsule)
    assert name_of(capsule) == b"used_" + name
    with pytest.raises(Rejected, match="only once"):
        from_dlpack(capsule)
    assert tensor.numpy().tolist() == [1, 2]


def test_the_capsule_is_the_newest_that_both_sides_know():
    tensor = tf.constant([1])
    assert name_of(tensor.__dlpack__(max_version=(0, 8))) == b"dltensor"
    capsule = tensor.__dlpack__(max_version=(2, 1), dl_device=(1, 0))
    major, _, _, _, flags = read(pointer_of(capsule, b"dltensor_versioned"), "IIPPQ")
    assert (major, flags) == (1, 1)
    assert tensor.__dlpack_device__() == (1, 0)


def test_a_shared_export_is_read_only_and_a_copy_is_the_consumers_own():
    tensor = tf.constant([1, 2])
    assert not np.from_dlpack(tensor).flags.writeable
    np.from_dlpack(tensor, copy=True)[:] = 7
    assert tensor.numpy().tolist() == [1, 2]
    capsule = tensor.__dlpack__(max_version=(1, 0), copy=True)
    assert read(pointer_of(capsule, b"dltensor_versioned"), "IIPPQ")[-1] == 2


def test_a_copy_that_is_forbidden_is_refused():
    matrix = tf.ones([2, 3])
    for tensor in (tf.transpose(tf.ones([2, 3])), tf.identity(matrix)):
        with pytest.raises(BufferError, match="without a copy"):
            tensor.__dlpack__(copy=False)


def test_streams_and_other_devices_are_refused():
    with pytest.raises(RuntimeError, match="stream"):
        tf.constant(1).__dlpack__(stream=1)
    with pytest.raises(BufferError, match="device"):
        tf.constant(1).__dlpack__(dl_device=(2, 0))


class Elsewhere(runtime.CpuDevice):
    is_host = False


def test_a_tensor_outside_host_memory_is_rejected():
    context, name = runtime.Context(), "/job:worker/replica:0/task:1/device:CPU:0"
    context.add_device(Elsewhere(name))
    tensor = context.copy(tf.ones([2]), name)
    for share in (to_dlpack, np.from_dlpack, runtime.data_pointer, lambda x: x.__dlpack_device__()):
        with pytest.raises(Rejected, match="not in host memory"):
            share(tensor)


@pytest.mark.parametrize("copy", [None, True])
@pytest.mark.parametrize("make", [lambda: tf.constant("a"), lambda: tf.Variable(1.0).handle])
def test_strings_and_resources_are_rejected(make, copy):
    with pytest.raises(Rejected, match="not plain memory"):
        to_dlpack(make())
    with pytest.raises(BufferError, match="not plain memory"):
        np.from_dlpack(make(), copy=copy)


def test_only_eager_tensors_are_exported_and_only_capsules_imported():
    for value in (np.ones(2), tf.Variable(1.0)):
        with pytest.raises(Rejected, match="eager tensor"):
            to_dlpack(value)
    with pytest.raises(Rejected, match="eager tensor"):
        tf.function(to_dlpack)(tf.ones([2]))
    with pytest.raises(TypeError, match="capsule"):
        from_dlpack(3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5]]),
        ({"strides": (3, 1)}, [[0, 1, 2], [3, 4, 5]]),
        ({"strides": (3, 1), "version": (1, 3)}, [[0, 1, 2], [3, 4, 5]]),
        ({"shape": (1, 2), "strides": (99, 1)}, [[0, 1]]),
        ({"shape": (2,), "offset": 8}, [2, 3]),
        ({"shape": (2, 0), "strides": (5, 7), "data": 0}, [[], []]),
    ],
)
def test_import_takes_null_or_compact_strides_and_calls_the_deleter_once(given, expected):
    producer = Producer(**given)
    tensor = from_dlpack(producer.capsule)
    view = tensor[:]
    del tensor
    assert view.numpy().tolist() == expected and producer.deleted == 0
    del view
    assert producer.deleted == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"strides": (1, 2)}, "row-major"),
        ({"strides": (0, 1)}, "row-major"),
        ({"shape": (3,), "strides": (2,)}, "row-major"),
        ({"lanes": 4}, "4 lanes"),
        ({"code": 3}, "type code 3"),
        ({"code": 0, "bits": 4}, "4 bits"),
        ({"code": 10, "bits": 8}, "type code 10"),
        ({"device": 2}, "not host memory"),
        ({"ndim": -1}, "rank"),
        ({"ndim": 65}, "rank"),
        ({"shape": (-1,)}, "negative"),
        ({"shape": (1 << 62, 8)}, "Cannot import"),
        ({"data": 0}, "null"),
        ({"version": (2, 0)}, "only 1.x"),
    ],
)
def test_import_rejects_what_it_cannot_hold_and_leaves_the_capsule_unconsumed(given, message):
    producer = Producer(**given)
    with pytest.raises(Rejected, match=message):
        from_dlpack(producer.capsule)
    assert name_of(producer.capsule).startswith(b"dltensor") and producer.deleted == 0


def test_numpy_is_imported_without_a_copy():
    array = np.arange(6.0)
    assert address_of(from_dlpack(array.__dlpack__())) == array.ctypes.data
    assert address_of(from_dlpack(array[2:])) == array[2:].ctypes.data


def test_read_only_memory_never_goes_out_in_a_capsule_that_cannot_say_so():
    array = np.frombuffer(bytes(8), np.int32)
    tensor = from_dlpack(array)
    assert np.from_dlpack(tensor).ctypes.data == array.ctypes.data
    scribble(tensor)
    assert array.tolist() == [0, 0]


def test_misaligned_memory_computes_correctly():
    array = np.ndarray(64, np.float32, np.zeros(257, np.uint8), 1)
    array[:] = 3
    double = tf.function(lambda x: x * 2, jit_compile=True)
    assert double(from_dlpack(array)).numpy().tolist() == [6] * 64


@pytest.mark.parametrize("compiled", [False, True])
def test_updating_a_variable_leaves_exported_and_imported_memory_alone(compiled):
    source = np.zeros(64, np.float32)
    variable = tf.Variable(from_dlpack(source))

    def step():
        variable.assign_add(tf.ones([64]))

    step = tf.function(step, jit_compile=True) if compiled else step
    exports = []
    for _ in range(4):
        step()
        step()
        exports.append(np.from_dlpack(variable.read_value()))
    assert [set(export) for export in exports] == [{2}, {4}, {6}, {8}]
    assert not source.any()


def test_a_variable_keeps_no_memory_that_is_on_loan():
    source = np.ones(2, np.float32)
    made, assigned = tf.Variable(from_dlpack(source)), tf.Variable([0.0, 0.0])
    assigned.assign(from_dlpack(source)[::-1])
    source[:] = 5
    assert made.numpy().tolist() == assigned.numpy().tolist() == [1, 1]


def test_a_consumers_write_reaches_no_other_tensor_or_variable():
    tensor = tf.constant([2.0, 3.0])
    first, second = tf.Variable(tensor), tf.Variable(tensor)
    alias, row = tf.identity(tensor), tensor[:1]
    for exported in (first.read_value(), tensor):
        scribble(exported)
        assert exported.numpy().tobytes() == b"\1" * 8
    assert [x.numpy().tolist() for x in (first, second, alias, row)] == [[2, 3]] * 3 + [[2]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.zeros([3]),
        lambda: tf.ones([]),
        lambda: tf.zeros_like(tf.ones([3])),
        lambda: tf.shape(tf.ones([2, 3])),
        lambda: tf.convert_to_tensor(2.0),
        lambda: tf.add_n([2.0]),
        tf.function(lambda: tf.constant([2.0, 3.0])),
        tf.function(lambda: tf.constant([2.0, 3.0]) + 1, jit_compile=True),
    ],
)
def test_a_consumers_write_reaches_no_cached_constant(make):
    expected = make().numpy().tolist()
    for _ in range(5):
        scribble(make())
        assert make().numpy().tolist() == expected


@pytest.mark.parametrize("shape", [(), (2, 3), (2, 0)], ids=str)
@pytest.mark.parametrize("name", ["float32", "bfloat16", "bool", "complex64", "uint8"])
def test_jax_takes_and_gives_tensors_without_a_copy(name, shape):
    import jax.numpy as jnp

    values = sample(name, shape)
    # JAX itself copies what is not on a 64-byte boundary.
    memory = runtime.allocate_host_array(shape, name)
    memory[...] = values
    theirs = jnp.from_dlpack(runtime.adopt_array(memory))
    given = jnp.array(values)
    ours = from_dlpack(given)
    for array in (np.asarray(theirs), np.asarray(ours)):
        assert (array.dtype, array.shape) == (values.dtype, shape)
        assert array.tobytes() == values.tobytes()
    if values.size:
        assert theirs.unsafe_buffer_pointer() == memory.ctypes.data
        assert address_of(ours) == given.unsafe_buffer_pointer()
    assert np.asarray(jnp.from_dlpack(tf.constant(values))).tobytes() == values.tobytes()


def test_the_interpreter_exits_cleanly_with_memory_on_loan_both_ways():
    program = """
import atexit
atexit.register(lambda: print(adopted.numpy().tolist()))
import jax.numpy as jnp, numpy as np, keenflow as tf
from keenflow.experimental.dlpack import from_dlpack, to_dlpack
source = np.ones(2)
adopted = tf.runtime.adopt_memory(source.ctypes.data, 16, [2], tf.float64, lambda: source.fill(0))
kept = [to_dlpack(tf.ones([2])), np.from_dlpack(adopted), from_dlpack(jnp.ones(2))]
kept += [jnp.from_dlpack(tf.transpose(tf.ones([2, 3]))), from_dlpack(kept[1]), kept]
"""
    process = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=300
    )
    assert (process.returncode, process.stdout) == (0, "[1.0, 1.0]\n"), process.stderr
    assert "Exception ignored" not in process.stderr


def test_a_producer_from_before_versioned_capsules_is_imported():
    array = np.arange(3.0)

    class Old:
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, stream=None):
            return array.__dlpack__(stream=stream)

    assert from_dlpack(Old()).numpy().tolist() == np.from_dlpack(Old()).tolist() == [0, 1, 2]
