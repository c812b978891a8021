"""What the array ops owe to traces and to the compiler, beyond TensorFlow's answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from keenflow.core.op import REGISTRY
from keenflow.core.state import switch_context
from keenflow.graph.ir import Value
from keenflow.graph.tracing import Tracer
from keenflow.jit import extents


@pytest.mark.parametrize(
    "make",
    [tf.zeros, tf.ones, lambda shape: tf.fill(shape, 2.0), lambda s: tf.constant(2.0, shape=s)],
)
def test_a_trace_holds_no_filled_array(make):
    tracer = Tracer("filling")
    with switch_context(tracer):
        make([1000, 1000])
    assert [node.op.name for node in tracer.graph.nodes] == ["Fill"]
    assert max(x.numpy().size for x in tracer.captures) == 2


def _shape_for_any_size(op, hint, *vectors, **attrs):
    scope = extents.Scope()
    operands = [Value(tf.int32, (len(x),), np.int32(x)) for x in vectors]
    x = Value(tf.float32, (scope.symbol(hint), 6))
    return scope, REGISTRY[op].shape(x, *operands, **REGISTRY[op].complete(attrs))


_BOUNDS = st.none() | st.integers(-6, 6)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(_BOUNDS, _BOUNDS, st.sampled_from([-3, -1, 1, 2]), st.integers(2, 9))
def test_a_symbolic_slice_is_right_for_every_size_that_it_admits(start, stop, step, hint):
    masks = {"begin_mask": int(start is None), "end_mask": int(stop is None)}
    bounds = [start or 0], [stop or 0], [step]
    scope, shape = _shape_for_any_size("StridedSlice", hint, *bounds, **masks)
    admitted = [size for size in range(2, 20) if scope.admits([size])]
    assert hint in admitted
    for size in admitted:
        assert extents.at(shape[0], [size]) == len(range(size)[start:stop:step])


@pytest.mark.parametrize(
    ("op", "vectors", "attrs", "at_100"),
    [
        ("StridedSlice", ([1], [-1], [2]), {}, [49, 6]),
        ("StridedSlice", ([0], [0], [-1]), {"begin_mask": 1, "end_mask": 1}, [100, 6]),
        ("StridedSlice", ([-1], [0], [1]), {"shrink_axis_mask": 1}, [6]),
        ("Slice", ([1, 0], [-1, 2]), {}, [99, 2]),
        ("Reshape", ([-1, 3],), {}, [200, 3]),
        ("Tile", ([2, 1],), {}, [200, 6]),
        ("Transpose", ([1, 0],), {}, [6, 100]),
    ],
)
def test_shape_rules_stay_general(op, vectors, attrs, at_100):
    scope, shape = _shape_for_any_size(op, 7, *vectors, **attrs)
    assert scope.admits([100])
    assert [extents.at(size, [100]) for size in shape] == at_100


def test_an_argument_that_is_not_built_is_refused():
    with pytest.raises(NotImplementedError, match="not built"):
        tf.zeros([2], layout=object())


def test_a_huge_number_of_pieces_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Split"):
        tf.split(tf.zeros([0]), 2**31 - 1)
