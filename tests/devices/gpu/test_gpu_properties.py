"""The compiler's random programs on a GPU, against the interpreter on the CPU."""

import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import keenflow as tf
from keenflow.devices.gpu import functions
from tests.jit import programs, test_bands, test_flow, test_indexing, test_random_flow, test_windows
from tests.jit import test_random_graphs as graphs
from tests.jit.test_kernels import whole_numbers

EXAMPLES = int(os.environ.get("KEENFLOW_TEST_EXAMPLES", "120")) // 6
few = settings(max_examples=EXAMPLES, suppress_health_check=[HealthCheck.function_scoped_fixture])


def outcomes(function, calls, starts):
    """Of each call in turn: the results or the error, and then the variables."""
    variables, found = list(map(tf.Variable, starts)), []
    staged = tf.function(lambda *inputs: function(variables, *inputs))
    for arrays in calls:
        try:
            results = tf.nest.flatten(staged(*map(tf.constant, arrays)))
        except tf.errors.OpError as error:
            results = [str(type(error)) + error.message]
        found += [np.asarray(x) for x in (*results, *variables)]
    return found


def check(function, calls, starts=(), tolerance=0):
    """`function` takes a list of variables, then a call's tensors. Gives the ops in no plan."""
    with tf.device("CPU:0"), mock.patch.dict(os.environ, KEENFLOW_JIT="0"):
        expected = outcomes(function, calls, starts)
    with mock.patch.object(functions, "_run_node", wraps=functions._run_node) as single:
        found = outcomes(function, calls, starts)
    for result, wanted in zip(found, expected, strict=True):
        if tolerance and wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)
    return [call.args[1].op.name for call in single.call_args_list]


@few
@given(graphs.steps, st.sampled_from(graphs.DTYPES), graphs.shapes, st.sampled_from([0, 0.2]))
def test_random_graphs(program, dtype, shape, special):
    rng, (a, b, c), skipped = np.random.default_rng(0), shape, set()
    shapes = [(1, 3, 1), (a, b, c), (a, 1, c), (1, b, 1), (a, b, c)]
    start, *arrays = (graphs.random_array(rng, each, dtype, special) for each in shapes)
    with tf.device("CPU:0"):
        graphs.run_steps(program, tf.Variable(start), list(map(tf.constant, arrays)), skipped)

    def exact(variables, *inputs):
        return graphs.run_steps(program, *variables, inputs, skipped)[0]

    assert check(exact, [arrays], [start]) == []


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_random_loops_and_branches(seed):
    rng, rows, width = np.random.default_rng(seed), test_random_flow.ROWS, [2, 3, 9, 17][seed % 4]
    shapes = [(rows, width), (width,), (rows, 3, width), (width, width)]
    *starts, table, weights = (whole_numbers(x, np.float64, seed) for x in shapes)
    calls = [
        (table, weights, count, rng.integers(-(count == 6), rows + (count == 6), 3, np.int32))
        for count in (3, 0, 6, 5)
    ]

    def run(variables, *inputs):
        return test_random_flow.program(seed, variables, seed % 3 == 0)(*inputs)

    check(tf.autograph.experimental.do_not_convert(run), calls, starts)


@pytest.mark.parametrize("name", test_flow.NATIVE)
def test_loops_and_lists(name):
    function, arguments, _ = test_flow.NATIVE[name]
    assert check(lambda _, *inputs: function(*inputs), [arguments]) == []


@pytest.mark.parametrize("seed", range(EXAMPLES // 2))
@pytest.mark.parametrize("case", test_windows.RANDOM_CASES)
def test_random_windows_and_their_gradients(case, seed):
    forward, arrays = case(seed)
    run = test_windows.with_gradients(forward)
    assert check(lambda _, *inputs: run(*inputs), [arrays]) == []


@pytest.mark.parametrize("name", test_indexing.CALLS)
def test_good_and_bad_indices(name):
    x = whole_numbers((7, 7, 19))
    calls = [(x, np.int32([first, 0, 3, 6, 1, 3])) for first in (6, 7, -8, 2**31 - 2, 5)]
    check(lambda variables, x, i: test_indexing.CALLS[name](x, i, *variables), calls, [x[::-1]])


@few
@given(
    st.sampled_from([(32, 32, 32), (17, 19, 103), (64, 2, 300), (20, 1, 6000)]),
    st.lists(st.sampled_from(test_bands.STEPS), min_size=2, max_size=6),
)
def test_random_passes_over_rows(shape, steps):
    def run(variables, x):
        values = [x, x]
        for step in steps:
            values.append(step(values[-1], values[-2], *variables))
        return values[-1] % 9

    x, start = (whole_numbers(shape, np.float64, seed) for seed in (0, 1))
    assert check(run, [[x]], [start]) == []


@pytest.mark.parametrize("shape", [(67, 1001), (16, 13000)])
@pytest.mark.parametrize("name", test_bands.ROW_FUNCTIONS)
def test_a_function_of_rows_is_one_kernel(name, shape):
    function, exact = test_bands.ROW_FUNCTIONS[name]
    x = np.random.default_rng(0).normal(1, 2, shape).astype(np.float32)
    staged = tf.function(function)
    np.testing.assert_allclose(staged(x), exact(x.astype(np.float64)), rtol=1e-5, atol=1e-5)
    source = staged.experimental_get_compiler_ir(x)(stage="cuda")
    assert source.count("__global__") == 1 or shape[1] > 8000


@pytest.mark.parametrize("shape", [(5, 7, 3), (3, 9000, 2), (2, 3, 20000), (9000, 2, 40)])
def test_reductions_over_every_set_of_axes(shape):
    def run(_, x):
        sets = [[axis for axis in range(3) if mask >> axis & 1] for mask in range(8)]
        return [reduce(x, axes) for axes in sets for reduce in (tf.reduce_sum, tf.reduce_max)]

    assert check(run, [[whole_numbers(shape)]]) == []


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int32"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 3)),
        ((37, 300), (300, 10)),
        ((1, 300), (300, 9)),
        ((3, 20, 260), (260, 11)),
        ((2, 1, 5, 270), (3, 270, 4)),
    ],
)
def test_products_in_each_layout(left, right, dtype):
    def run(variables, a, b):
        flipped = [tf.linalg.matrix_transpose(x) + 0 for x in (a, b)]
        return [
            a @ b,
            tf.matmul(flipped[0], b, transpose_a=True) + 1,
            tf.matmul(*flipped, transpose_a=True, transpose_b=True) - 1,
            a[..., ::-1, 1:] @ b[..., 1:, ::2],
            variables[0].assign(a @ b),
        ]

    a, b = (np.sign(whole_numbers(x, np.int8, n)) for n, x in enumerate((left, right)))
    arrays = [x.astype(tf.as_dtype(dtype).as_numpy_dtype) for x in (a, b, 0 * (a @ b))]
    assert check(run, [arrays[:2]], arrays[2:]) == []


@pytest.mark.parametrize("make", programs.PROGRAMS)
def test_training_steps(make):
    def train():
        step, variables = make()
        step, rng = tf.function(step), np.random.default_rng(0)
        for batch in (9, 9, 9, 9, 9, 9, 4, 9):
            x, labels = (
                rng.normal(size=(batch, programs.WIDTH)),
                rng.integers(0, 3, batch, np.int32),
            )
            yield step(x, labels).numpy()
        yield from (variable.numpy() for variable in variables)

    with tf.device("CPU:0"):
        expected = list(train())
    for found, wanted in zip(train(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-11, 1e-13)
