"""Input ops in serialized functions."""

import pytest

import keenflow as tf
from keenflow import runtime


def serialized(function, *arguments):
    trace = tf.function(function).get_concrete_function(*arguments)
    return runtime.Function.from_concrete(trace).serialize()


def first_version(examples):
    parsed = tf.raw_ops.ParseExample(
        serialized=examples,
        names=[],
        sparse_keys=["n"],
        dense_keys=["n", "absent"],
        dense_defaults=[tf.constant([], tf.int64), 0.5],
        sparse_types=[tf.int64],
        dense_shapes=[[2], []],
    )
    return *parsed.dense_values[::-1], parsed.sparse_values[0]


def second_version(examples):
    fixed = {
        "n": tf.io.FixedLenFeature([2], tf.int64),
        "a": tf.io.FixedLenFeature([], "float32", 0.5),
    }
    dense = tf.io.parse_example(examples, fixed)
    sparse = tf.io.parse_example(examples, {"n": tf.io.VarLenFeature(tf.int64)})
    return dense["a"], dense["n"], sparse["n"].values


@pytest.mark.parametrize("parse", [first_version, second_version])
def test_examples_are_parsed_by_a_function_that_was_read_back(parse):
    example = tf.train.Example(features={"feature": {"n": {"int64_list": {"value": [3, 4]}}}})
    examples = tf.constant([example.SerializeToString()])
    results = runtime.Function.parse(serialized(parse, examples))(examples)
    assert [x.numpy().tolist() for x in results] == [[0.5], [[3, 4]], [3, 4]]


def test_a_function_with_a_dataset_is_refused():
    with pytest.raises(tf.errors.OpError, match="MakeDataset"):
        serialized(lambda: tf.data.Dataset.range(3).cardinality())
