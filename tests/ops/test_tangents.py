"""Holds each op's `tangent` rule to its gradient, which the records hold to TensorFlow's."""

from types import SimpleNamespace

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.op import all_ops
from tests.ops.samples import rand

ELEMENTWISE = [
    op
    for op in all_ops().values()
    if op.tangent is not None and op.tangent.__module__ == "keenflow.ops.kinds"
]


def shapes_for(op):
    if len(op.inputs) == 2 and getattr(op.shape, "__name__", "") == "_broadcast_shape":
        return [(2, 1), (3,)]
    return [(2, 3)] * len(op.inputs)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param(op, dtype, id=f"{op.name}-{dtype}")
        for op in ELEMENTWISE
        for dtype in ("float64", "complex128")
        if op.types.keys() == {"T"} and tf.as_dtype(dtype) in op.types["T"]
    ],
)
def test_an_elementwise_tangent_is_the_adjoint_of_the_gradient(op, dtype):
    def draw(shape, seed):
        return tf.constant(rand(*shape, low=0.1, high=0.9).draw(dtype, seed))

    inputs = [draw(shape, position) for position, shape in enumerate(shapes_for(op))]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        output = op(*inputs)
    forward = SimpleNamespace(inputs=inputs, attrs=op.complete({}), output=output)
    if not np.isfinite(output).all():
        pytest.skip("not defined between 0 and 1; its record's samples check forward mode")
    upstream = draw(output.shape, "upstream")
    for x in inputs:
        direction = draw(x.shape, "direction")
        tangent = op.tangent(forward, *[direction if each is x else None for each in inputs])
        gradient = tape.gradient(output, x, upstream)
        if gradient is None:
            assert tangent is None
        else:
            assert tangent.shape == output.shape
            expected = pytest.approx(np.vdot(gradient, direction))
            assert np.vdot(upstream, tangent) == expected
