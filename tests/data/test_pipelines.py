"""What a recorded answer cannot show: threads, memory, damaged files, and the work that is done."""

import gzip
import struct
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.data import Dataset, TextLineDataset, TFRecordDataset, kinds
from keenflow.data.dividing import compute_batch_size
from keenflow.formats.bundle.encoding import checksum
from keenflow.formats.records import framed
from tests.distribute.cpus import logical_cpus
from tests.distribute.test_mpi import launch

INTEGER = tf.TensorSpec((), tf.int32)


def values(dataset):
    return [np.asarray(x).tolist() for x in dataset]


@pytest.mark.parametrize("ending", ["dropped", "exhausted", "failed"])
def test_prefetching_runs_ahead_on_a_thread_that_ends_with_its_iterator(ending):
    makers, is_ahead = [], threading.Event()

    def count():
        for i in range(10):
            makers.append(threading.current_thread())
            if i == 2:
                is_ahead.set()
            yield [] if i == 1 and ending == "failed" else i

    iterator = iter(Dataset.from_generator(count, output_signature=INTEGER).prefetch(2))
    assert next(iterator) == 0
    assert is_ahead.wait(60)
    assert len(makers) == 3
    if ending == "exhausted":
        assert values(iterator) == [*range(1, 10)]
    if ending == "failed":
        with pytest.raises(tf.errors.InvalidArgumentError, match="yielded the shape"):
            next(iterator)
    if ending != "exhausted":
        del iterator
    makers[0].join(60)
    assert makers[0] is not threading.current_thread()
    assert not makers[0].is_alive()


def test_a_program_ends_while_it_prefetches_and_a_forked_child_does_not_hang():
    program = """if True:
        import os, keenflow as tf
        iterator = iter(tf.data.Dataset.counter().map(lambda x: x * 2).prefetch(2))
        next(iterator)
        if not os.fork():
            try:
                list(iterator)
            except tf.errors.FailedPreconditionError:
                os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), int(next(iterator)))
    """
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (run.returncode, run.stdout) == (0, b"7 2\n"), run.stderr


def test_a_forked_child_and_its_parent_each_read_all_of_an_open_file(tmp_path):
    (tmp_path / "lines").write_text("".join(f"{n:099}\n" for n in range(3000)))
    program = """if True:
        import os, sys, keenflow as tf
        iterator = tf.data.TextLineDataset(sys.argv[1]).as_numpy_iterator()
        next(iterator)
        if os.fork():
            os.wait()
        print(list(map(int, iterator)) == list(range(1, 3000)))
    """
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "lines"])
    assert output.split() == [b"True", b"True"]


def test_a_batch_too_large_for_memory_is_refused_at_once():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        next(iter(Dataset.from_tensor_slices([1, 2]).repeat().batch(10**12)))
    assert next(iter(Dataset.range(2).batch(10**12))).shape == [2]


def test_an_iterator_is_not_left_out_of_a_checkpoint_in_silence(tmp_path):
    module = tf.Module()
    module.batches = iter(Dataset.range(9))
    for checkpoint in tf.train.Checkpoint(module), tf.train.Checkpoint(iterator=module.batches):
        with pytest.raises(NotImplementedError, match="iterator"):
            checkpoint.save(tmp_path / "c")
    assert not list(tmp_path.iterdir())


def test_threads_share_an_iterator_without_losing_elements():
    iterator, found = iter(Dataset.range(3000).shuffle(50).map(lambda x: x + 1)), []
    threads = [threading.Thread(target=lambda: found.extend(values(iterator))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(found) == [*range(1, 3001)]


def test_shuffled_slices_are_gathered_and_not_stacked():
    x = np.arange(200)
    dataset = Dataset.from_tensor_slices((x, -x)).cache().shuffle(200).repeat(2).batch(200)
    with mock.patch.object(kinds, "stack", side_effect=AssertionError):
        (a, b), (c, _) = dataset.as_numpy_iterator()
    assert sorted(a) == sorted(c) == list(x)
    assert list(a) == list(-b) != list(c)


def test_without_a_seed_an_order_that_is_not_reshuffled_stays():
    tf.random.set_seed(None)
    dataset = Dataset.range(100).shuffle(100, reshuffle_each_iteration=False)
    assert values(dataset) == values(dataset) != [*range(100)]


def test_elements_do_not_share_the_users_memory():
    buffer = np.zeros((1, 1), np.int32)
    sliced = Dataset.from_tensor_slices(buffer)

    def reusing():
        for i in range(3):
            buffer[:] = i
            yield buffer

    assert values(Dataset.from_generator(reusing, tf.int32).batch(3)) == [[[[0]], [[1]], [[2]]]]
    assert values(sliced) == [[0]]
    with pytest.raises(ValueError, match="read-only"):
        next(sliced.as_numpy_iterator())[0] = 1


def test_next_takes_a_default_in_a_function():
    @tf.function
    def take(iterator):
        return next(iterator, np.int64(-1))

    iterator = iter(Dataset.range(2))
    assert values(take(iterator) for _ in range(4)) == [0, 1, -1, -1]


def test_a_cache_file_is_whole_or_absent(tmp_path):
    cached = Dataset.range(5).filter(lambda x: x > 0).cache(tmp_path / "c")
    assert values(cached.take(2)) == [1, 2]
    assert not list(tmp_path.iterdir())
    assert values(cached) == [1, 2, 3, 4]
    assert [path.name for path in tmp_path.iterdir()] == ["c.cache"]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"c\.cache caches"):
        list(Dataset.range(5).batch(2).cache(tmp_path / "c"))


_VAST = struct.pack("<Q", 2**62)
_GOOD = framed(b"good") + framed(b"second")


@pytest.mark.parametrize(
    ("data", "compression", "cause"),
    [
        *[(_GOOD[:size], "", "byte 20 is truncated") for size in (21, 32, 35, 41)],
        *[(_GOOD[:i] + b"\xee" + _GOOD[i + 1 :], "", "byte 20 is corrupted") for i in (20, 33, 40)],
        (framed(b"good") + _VAST + struct.pack("<I", checksum(_VAST)) + b"data", "", "truncated"),
        (gzip.compress(_GOOD), "", "compression_type"),
        (gzip.compress(_GOOD)[:-3], "GZIP", "cut off"),
        (_GOOD, "ZLIB", "not sound ZLIB"),
    ],
    ids=lambda x: str(len(x)),
)
def test_a_damaged_file_is_named(tmp_path, data, compression, cause):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(tf.errors.DataLossError, match=f"{tmp_path}/bad.*{cause}"):
        list(TFRecordDataset(tmp_path / "bad", compression))


def test_large_records_pass_through_compression(tmp_path):
    records = [np.random.default_rng(0).bytes(300_000), bytes(17 << 20), b"end"]
    with tf.io.TFRecordWriter(tmp_path / "r", "GZIP") as writer:
        for record in records:
            writer.write(record)
    assert list(TFRecordDataset(tmp_path / "r", "GZIP").as_numpy_iterator()) == records


def test_a_remote_path_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="only local files"):
        list(TextLineDataset("gs://bucket/file"))


def test_the_size_of_batches_is_told_only_where_it_is_sure():
    batched = Dataset.range(9).batch(4)
    datasets = batched.prefetch(1).take(3), batched.map(abs), Dataset.range(9).batch(2, True)
    assert values(map(compute_batch_size, datasets)) == [4, -1, 2]


def test_sparse_batches_are_divided_among_replicas():
    dense = np.array([[0, 1], [0, 0], [2, 3]])
    indices = np.argwhere(dense)
    dataset = Dataset.from_tensors(tf.SparseTensor(indices, dense[dense > 0], dense.shape))
    with logical_cpus(2):
        (step,) = tf.distribute.MirroredStrategy().experimental_distribute_dataset(dataset)
    assert [values([x.indices, x.values, x.dense_shape]) for x in step.values] == [
        [[[0, 1]], [1], [2, 2]],
        [[[0, 0], [0, 1]], [2, 3], [1, 2]],
    ]


def test_ranks_share_the_batches_and_take_as_many_steps():
    status, output = launch(2, "-m", "tests.data.ranks")
    assert (status, output.count("passed")) == (0, 2), output


@pytest.mark.parametrize("autograph", [False, True])
def test_a_python_loop_over_a_dataset_in_a_trace_is_an_error_and_not_endless(autograph):
    dataset = Dataset.range(3)
    with pytest.raises(ValueError, match="needs autograph"):
        tf.function(lambda: [x + 1 for x in dataset], autograph=autograph)()
