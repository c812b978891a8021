"""Kernels that differ only in where their arrays lie are emitted once."""

from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.jit.cpu import sharing
from keenflow.jit.cpu.repeats import Repeats
from tests.jit import programs


@pytest.mark.parametrize("make", programs.PROGRAMS)
@pytest.mark.parametrize("batch", [7, 4096])
def test_the_module_is_the_same_as_if_each_kernel_were_emitted(make, batch):
    def ir():
        arguments = tf.ones([batch, programs.WIDTH], tf.float64), tf.zeros([batch], tf.int32)
        return tf.function(make()[0]).experimental_get_compiler_ir(*arguments)(stage="llvm")

    def afresh(self, emit, kernel, setting):
        return emit(self._module, kernel, setting)

    with mock.patch.object(Repeats, "code", afresh):
        wanted = ir()
    assert ir() == wanted


def test_layers_that_differ_in_a_constant_are_emitted_once_and_keep_it():
    w = tf.constant(np.eye(4)[::-1])

    def layers(x):
        for n in range(300):
            x = x @ w + (n + 0.5)
        return x

    x = tf.constant(np.arange(8.0).reshape(2, 4))
    with mock.patch.object(sharing, "emit_matmul", wraps=sharing.emit_matmul) as emit:
        result = tf.function(layers, jit_compile=True)(x)
    assert emit.call_count == 1
    np.testing.assert_array_equal(result, x + 45_000)


def test_the_links_of_a_long_chain_share_their_code():
    def chain(x, links):
        for n in range(links):
            x = x * (1 - 1 / (n + 2)) + 1
        return x

    counts = []
    for links in (1000, 4000):
        function, x = tf.function(chain, jit_compile=True), tf.ones(8)
        np.testing.assert_array_equal(function(x, links), chain(x, links))
        ir = function.experimental_get_compiler_ir(x, links)(stage="llvm")
        counts.append(ir.count("define internal void"))
    assert counts[1] <= counts[0] + 1
