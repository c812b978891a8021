"""How `tf.raw_ops` takes its arguments and gives its results."""

import inspect

import numpy as np

from tests.probing import attempt


def parameters(tf):
    names = "MatMul Sum Squeeze Split SplitV Where ExpandDims Cast RandomUniform VarHandleOp NoOp"
    return {
        name: sorted(inspect.signature(getattr(tf.raw_ops, name)).parameters)
        for name in names.split()
    }


def bad_calls(tf):
    ops, x = tf.raw_ops, tf.constant([[1.0]])
    return {
        "positional": attempt(ops.Neg, x),
        "missing input": attempt(ops.AddV2, x=x),
        "missing attribute": attempt(ops.Cast, x=x),
        "unknown keyword": attempt(ops.Neg, x=x, y=x),
        "implied attribute": attempt(ops.Neg, x=x, T=tf.float32),
        "not a bool": attempt(ops.MatMul, a=x, b=x, transpose_a="yes"),
        "not an int": attempt(ops.Pack, values=[x], axis="0"),
        "not a dtype": attempt(ops.Cast, x=x, DstT="nonsense"),
        "not a string": attempt(ops.CheckNumerics, tensor=x, message=1),
        "not a list": attempt(ops.Squeeze, input=x, axis=0),
        "one tensor for a list": attempt(ops.AddN, inputs=1.0),
        "None as input": attempt(ops.Neg, x=None),
        "None as required attribute": attempt(ops.Cast, x=x, DstT=None),
        "unknown op": attempt(getattr, ops, "Nonsense"),
    }


def conversions(tf):
    ops, wide = tf.raw_ops, tf.constant([1.0, 2.0], tf.float64)
    return {
        "plain values": attempt(ops.AddV2, x=1, y=2),
        "float, then int": attempt(ops.AddV2, x=1.5, y=2),
        "int, then float": attempt(ops.AddV2, x=1, y=2.5),
        "tensor first": attempt(ops.AddV2, x=wide, y=1),
        "tensor last": attempt(ops.AddV2, x=1, y=wide),
        "float beside ints": attempt(ops.AddV2, x=tf.constant(1), y=1.5),
        "array beside a tensor": attempt(ops.AddV2, x=np.float32(1), y=wide),
        "two dtypes": attempt(ops.AddV2, x=tf.constant(1.0), y=wide),
        "variable": attempt(ops.Mul, x=tf.Variable([2.0]), y=3),
        "in a list": attempt(ops.Pack, values=[[1, 2], wide]),
        "tuple": attempt(ops.AddN, inputs=(wide, wide)),
        "mixed list": attempt(ops.IdentityN, input=[1, 2.0, "three", wide]),
        "no axes": attempt(ops.Sum, input=wide, axis=[]),
        "fixed dtype": attempt(ops.LogicalNot, x=[True]),
        "int for a float op": attempt(ops.Sqrt, x=4),
    }


def attributes(tf):
    ops, x = tf.raw_ops, tf.constant([[1.0, 2.0]])
    return {
        "None is the default": attempt(ops.MatMul, a=x, b=x, transpose_a=True, transpose_b=None),
        "dtype by name": attempt(ops.Cast, x=x, DstT="int32"),
        "NumPy dtype": attempt(ops.Cast, x=x, DstT=np.float64),
        "NumPy int": attempt(ops.Pack, values=[x], axis=np.int64(1)),
        "int for a float": attempt(ops.LeakyRelu, features=-x, alpha=2),
        "list": attempt(ops.Squeeze, input=x, axis=[0]),
        "name": attempt(ops.Neg, x=x, name="negated"),
    }


def results(tf):
    ops, x = tf.raw_ops, tf.constant([[1.0, 2.0]])
    pair = ops.BroadcastGradientArgs(s0=[2, 1], s1=[3])
    return {
        "none": ops.NoOp(),
        "list": ops.Split(axis=1, value=x, num_split=2),
        "list of one": ops.Unpack(value=x, num=1),
        "named tuple": [pair, pair._fields, pair.r1],
    }


def in_a_function(tf):
    @tf.function(autograph=False)
    def halves(x):
        left, right = tf.raw_ops.Split(axis=0, value=x, num_split=2)
        return tf.raw_ops.Sub(x=left * right, y=1)

    x = tf.constant([2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = halves(x)
    return y, tape.gradient(y, x)


def random_ops_follow_their_seeds(tf):
    tf.random.set_seed(1)
    draws = [
        tf.raw_ops.RandomUniform(shape=[2], dtype=tf.float32, seed=3, seed2=4) for _ in range(2)
    ]
    tf.random.set_seed(None)
    return draws
