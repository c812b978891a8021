"""What a loaded model keeps alive, before and after its functions are compiled."""

import gc
import weakref

import pytest

import keenflow as tf


@pytest.fixture
def folder(tmp_path):
    root = tf.Module()
    root.w = tf.Variable([2.0, 3.0])
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [10.0]), 0.0)
    root.apply = tf.function(
        lambda key: {"y": root.w * root.table.lookup(key) + 1},
        input_signature=[tf.TensorSpec([], tf.string)],
    )
    tf.saved_model.save(root, str(tmp_path))
    return tmp_path


def test_a_signature_runs_after_its_model_is_collected(folder):
    signature = tf.saved_model.load(folder).signatures["serving_default"]
    for _ in range(5):
        gc.collect()
        assert signature(key=tf.constant("a"))["y"].numpy().tolist() == [21, 31]


def test_a_dropped_model_is_freed(folder):
    model = tf.saved_model.load(folder)
    for _ in range(5):
        model.signatures["serving_default"](key=tf.constant("a"))
    references = [weakref.ref(x) for x in (model, model.w, model.table)]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
