"""The compiler's work grows with a graph's size and no faster. It is counted here, not timed."""

import gc
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.jit.fusion import Group


def entry_length(count):
    function = tf.function(lambda *rows: [row * 2 for row in rows])
    rows = [tf.ones([2 + n % 3]) for n in range(count)]
    ir = function.experimental_get_compiler_ir(*rows)(stage="llvm")
    return ir.partition("define ptr @keenflow_entry")[2].count("\n")


def test_the_entry_hardly_grows_with_the_number_of_arrays():
    assert entry_length(300) < entry_length(30) + 50


def test_many_arrays_of_mixed_shapes_and_dtypes_reach_their_places():
    arrays = [np.full([2] * (n % 4), n, ("int32", "float64", "int8")[n % 3]) for n in range(60)]
    function = tf.function(lambda *given: [x + x for x in given], jit_compile=True)
    for result, array in zip(function(*map(tf.constant, arrays)), arrays, strict=True):
        np.testing.assert_array_equal(result.numpy(), array + array, strict=True)


def checked_updates(count):
    variables = [tf.Variable([1.0, 2.0]) for _ in range(count)]

    @tf.function(jit_compile=True)
    def update(x):
        for n, variable in enumerate(variables):
            variable.assign_add(tf.debugging.check_numerics(1 / (x - n), "step"))

    return update, variables


def test_writes_do_not_each_wait_for_every_check():
    edges = []
    for count in (20, 80):
        update, _ = checked_updates(count)
        with mock.patch.object(Group, "follow", autospec=True, side_effect=Group.follow) as follow:
            update(tf.constant([0.5, 0.5]))
        edges.append(follow.call_count)
    assert edges[1] < 5 * edges[0]


@pytest.mark.parametrize("failing", [0, 3, 7])
def test_whichever_check_fails_the_writes_before_it_happen_once(failing):
    update, variables = checked_updates(8)
    with pytest.raises(tf.errors.InvalidArgumentError, match="step"):
        update(tf.constant([failing, failing], tf.float32))
    wanted = [1 + 1 / (failing - n) if n < failing else 1 for n in range(8)]
    np.testing.assert_allclose([variable[0] for variable in variables], wanted, rtol=1e-6)


@pytest.mark.parametrize("collecting", [True, False])
def test_a_large_graph_leaves_the_collector_as_it_was(collecting):
    @tf.function(jit_compile=True)
    def count_up(x):
        for _ in range(2500):
            x += 1
        return x

    (gc.enable if collecting else gc.disable)()
    try:
        assert count_up(tf.constant(0)) == 2500
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def nodes_visited_to_create(count):
    class Counted(list):
        visits = 0

        def __reversed__(self):
            for node in super().__reversed__():
                Counted.visits += 1
                yield node

    variables = []

    @tf.function(autograph=False)
    def create(x):
        x._graph.nodes = Counted(x._graph.nodes)
        while len(variables) < count:
            variables.append(tf.Variable(x + x * len(variables)))

    create(tf.ones([2]))
    assert [float(variable[0]) for variable in variables] == list(range(1, count + 1))
    return Counted.visits


def test_a_new_variable_does_not_search_the_whole_trace_for_its_value():
    assert 0 < nodes_visited_to_create(80) < 5 * nodes_visited_to_create(20)
