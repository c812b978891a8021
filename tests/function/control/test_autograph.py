"""Converted code must do what Python does, on numbers and on tensors alike."""

import contextlib
import functools
import gc
import runpy
import subprocess
import sys
import textwrap
import time
import traceback

import pytest

import keenflow as tf
from keenflow.function.autograph.iteration import Turns
from tests.threads import together

counter = 0


def returns_from_nested_loops(n):
    for i in range(n):
        j = 0
        while True:
            j += 1
            if i * j > 11:
                return i * 100 + j
            if j >= n:
                break
    return -1


def returns_from_endless_loop(n):
    while True:
        if n > 10:
            return n
        n += 4


def loops_with_else(n):
    for i in range(n):
        if i == 3:
            break
    else:
        n += 100
    while n > 102:
        n -= 1
    else:
        n *= 2
    return n


def assignment_expressions(n):
    total = 0
    while (half := n // 2) > 0:
        total += half
        n = half
    if (twice := total * 2) > 4:
        total = twice
    return total


def returns_within_with_and_try(n):
    with contextlib.nullcontext():
        if n > 4:
            return n
    try:
        if n > 2:
            return -n
        {}["missing"]
    except KeyError as error:
        n += len(error.args) - 1
    return n


def shared_names(n):
    global counter
    count = counter = 0

    def bump():
        nonlocal count
        if n > 2:
            count += 1

    if n > 4:
        count, counter = 10, 5
    bump()
    result, counter = count + counter, 0
    return result


def matches(n):
    size: int = 0
    match (1, 2):
        case (1, second):
            if n > 2:
                size = second
        case _:
            return 7
    return size


def extremes(n):
    return max(n, 2) * 10 + min(4, n, 3) + abs(-n) + int(float(n) / 2)


def keeps_a_target_that_is_not_reached(n):
    i = 9
    if n > 1:
        i = 7
    for i in range(n - 3):  # noqa: B007
        pass
    return i


def defines_things(n):
    class Scale:
        factor = 3

        def __call__(self, x):
            return x * self.factor if x > 2 else x

    def items():
        yield from (1, 2)

    for item in items():
        if n > item:
            n = Scale()(n)
    return n


class _Private:
    __step = 2

    def __call__(self, n):
        self.__total = 0
        for __i in range(n):
            self.__total += self.__step * __i
        return self.__total


def private_names(n):
    return _Private()(n)


def lambdas_on_one_line(n):
    return _ONE(n) * 100 + _TWO(n)(n)


_ONE, _TWO = lambda n: n if n > 2 else 1, lambda n: lambda n: 0 if n > 2 else n


def dedented_text(n):
    if n > 2:
        n += 1
    return n + len("""
text""")


PROGRAMS = [
    returns_from_nested_loops,
    returns_from_endless_loop,
    loops_with_else,
    assignment_expressions,
    shared_names,
    matches,
    extremes,
    keeps_a_target_that_is_not_reached,
    defines_things,
    private_names,
    lambdas_on_one_line,
    dedented_text,
]


def jump_is_cancelled(n):
    for i in range(n):
        try:
            with contextlib.ExitStack() as stack:
                stack.callback(lambda: 1 // i)  # noqa: B023
                return i
        except ZeroDivisionError:
            continue


def swallows_its_return(n):
    with contextlib.suppress(ZeroDivisionError):
        if n < 3:
            return 6 // n
    return -1


def returns_from_finally(n):
    try:
        return 6 // n
    finally:
        if n < 2:
            return 0  # noqa: B012


def reads_its_frame(n):
    m = 1
    if n > 2:
        m = eval("n + m")
    return sorted(locals().items())


def evaluates_once(n):
    seen = []
    return 0 < (seen.append(n) or n) < 4, n and "a", n or [], seen, [x for x in seen if not x]


def deletes(n):
    x = 1
    if n > 2:
        del x
    try:
        return x
    except NameError:
        return None


PYTHON_ONLY = [
    returns_within_with_and_try,
    jump_is_cancelled,
    swallows_its_return,
    returns_from_finally,
    reads_its_frame,
    evaluates_once,
    deletes,
]


@pytest.mark.parametrize("program", PROGRAMS + PYTHON_ONLY)
def test_on_numbers_converted_code_is_python(program):
    converted = tf.autograph.to_graph(program)
    assert [converted(n) for n in range(7)] == [program(n) for n in range(7)]


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_tensors_one_trace_gives_what_python_does(program):
    staged = tf.function(program)
    assert [int(staged(tf.constant(n))) for n in range(7)] == [program(n) for n in range(7)]
    assert staged.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("size", [3, None])
def test_enumerate_and_zip_go_over_tensors(size):
    def weighted(xs, ys):
        total = 0
        for i, (x, y) in enumerate(zip(xs, ys, strict=False), 1):
            if x < 0:
                break
            total += i * x * y
        return total + max(xs) - min(ys)

    staged = tf.function(weighted, [tf.TensorSpec([size], tf.int32)] * 2)
    for xs, ys in [([1, 2, 3], [4, 5, 6]), ([1, -2, 3], [4, 5, 6])]:
        assert staged(xs, ys) == weighted(xs, ys)


def test_a_type_supplies_its_own_loop():
    class Countdown:
        """Finds its end only by trying, as an iterator does."""

        left = tf.Variable(5)

        def _staged_turns(self):
            def advance(more):
                item = self.left.assign_sub(1)
                return item >= 0, lambda: item, item >= 0

            return Turns(True, lambda more: more, advance)

    @tf.function
    def total(limit):
        found = 0
        for item in Countdown():
            found += item
            last = item
            if found > limit:
                break
        return found, last

    assert [int(x) for x in total(tf.constant(6))] == [4 + 3, 3]
    assert [int(x) for x in total(tf.constant(6))] == [2 + 1 + 0, 0]


def test_a_bare_return_leaves_a_loop():
    v = tf.Variable(0)

    @tf.function
    def count(n):
        for i in tf.range(10):
            if i == n:
                return
            v.assign_add(1)

    assert count(tf.constant(3)) is None
    assert v.numpy() == 3


def test_python_side_effects_happen_once():
    log = []

    @tf.function
    def run(x):
        log.append("start")
        for _ in tf.range(x):
            log.append("body")
            if x > 1:
                log.append("then")
        return x

    run(tf.constant(3))
    assert log == ["start", "body", "then"]


def test_print_runs_with_the_graph_only_on_request(capsys):
    def show(x):
        print("x is", x)

    feature = tf.autograph.experimental.Feature.BUILTIN_FUNCTIONS
    staged = tf.function(show, experimental_autograph_options=feature)
    staged(tf.constant([1, 2])), staged(tf.constant([3, 4]))
    assert capsys.readouterr().out == "x is [1 2]\nx is [3 4]\n"
    tf.function(show)(tf.constant(1))
    assert capsys.readouterr().out.startswith("x is Tensor(")


def _bad_product(x):
    for _ in tf.range(3):
        if x[0] > 0:
            x = tf.matmul(x, x)
    return x


def _bad_branches(x):
    if x[0] > 0:
        x = x > 0
    return x


@pytest.mark.parametrize(
    ("program", "error", "line"),
    [(_bad_product, ValueError, "x = tf.matmul(x, x)"), (_bad_branches, TypeError, "if x[0] > 0:")],
)
def test_an_error_points_at_the_users_line(program, error, line):
    with pytest.raises(error) as caught:
        tf.function(lambda x: program(x))(tf.ones([2]))
    frames = [x for x in traceback.extract_tb(caught.tb) if x.filename == __file__]
    assert frames[-1].line == line
    assert caught.value.__notes__[0].endswith(f"line {frames[-1].lineno}\n    {line}")


def test_a_function_without_source_runs_as_it_is():
    namespace = {}
    exec("def f(x, twice):\n    return abs(x) * 2 if twice else x", namespace)
    assert tf.function(namespace["f"])(tf.constant(-2), True) == 4
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="autograph"):
        tf.function(namespace["f"])(tf.constant(-2), tf.constant(True))
    with pytest.raises(ValueError, match="no source"):
        tf.autograph.to_code(namespace["f"])


def test_code_and_log_show_the_conversion(capsys):
    def fresh(x):
        return x and 1

    assert "ag__.and_(x, lambda: 1)" in tf.autograph.to_code(fresh)
    tf.autograph.set_verbosity(2)
    try:
        tf.autograph.to_graph(fresh)(1)
    finally:
        tf.autograph.set_verbosity(0)
    assert "fresh is converted\ndef fresh" in capsys.readouterr().err


def test_the_analysis_is_imported_only_for_a_condition_on_a_tensor(tmp_path):
    program = """
        import sys
        import keenflow as tf

        @tf.function
        def f(x, flag):
            for _ in range(2):
                if flag:
                    return tf.exp(x)
            return x

        @tf.function
        def g(x):
            if x > 0:
                x += 1
            return x

        f(tf.ones([]), True)
        assert "malt" not in sys.modules
        assert g(tf.ones([])) == 2 and "malt" in sys.modules
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    subprocess.run([sys.executable, tmp_path / "program.py"], check=True)


@pytest.mark.parametrize("declared", [False, True])
def test_a_tensor_array_goes_into_and_out_of_a_function(declared):
    specs = [tf.TensorArraySpec([], tf.int32, dynamic_size=True), tf.TensorSpec([], tf.int32)]

    @tf.function(input_signature=specs if declared else None)
    def extended(array, n):
        for i in tf.range(n):
            array = array.write(array.size(), i)
        return array

    first = array = tf.TensorArray(tf.int32, 0, dynamic_size=True).write(0, 9)
    for n in (1, 2, 3):
        array = extended(array, tf.constant(n))
    assert array.stack().numpy().tolist() == [9, 0, 0, 1, 0, 1, 2]
    assert first.size() == 1


def test_functions_behind_a_decorator_or_a_vectorized_map_are_converted():
    def magnitude(x):
        return x if x > 0 else -x

    assert tf.function(tf.recompute_grad(magnitude))(tf.constant(-2.0)) == 2
    vectorized = tf.function(lambda x: tf.vectorized_map(magnitude, x, warn=False))
    assert vectorized(tf.constant([-1, 2])).numpy().tolist() == [1, 2]


def test_sorted_orders_a_vector():
    staged = tf.function(lambda x: (sorted(x), sorted(x, key=abs, reverse=True)))
    found = [y.numpy().tolist() for y in staged(tf.constant([2, -3, 1]))]
    assert found == [[-3, 1, 2], [-3, 2, 1]]


def test_a_variable_is_made_in_a_loop_on_the_first_call():
    made = []

    @tf.function
    def scaled(x):
        for _ in tf.range(2):
            if not made:
                made.append(tf.Variable(tf.ones(x.shape) * 3))
            x = x * made[0]
        return x

    assert scaled(tf.ones([2])).numpy().tolist() == [9, 9]


def test_sparse_values_are_loop_variables():
    @tf.function
    def doubled(slices, n):
        for _ in tf.range(n):
            if n > 1:
                slices = tf.IndexedSlices(slices.values * 2, slices.indices)
        return slices

    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([4]))
    assert doubled(slices, tf.constant(3)).values.numpy().tolist() == [[8, 8]]


def test_threads_may_convert_while_the_collector_lets_others_run():
    def deeper(depth):
        if depth:
            return deeper(depth - 1)
        return tf.autograph.to_code(returns_from_nested_loops)

    def let_others_run(phase, info):
        time.sleep(1e-4)

    expected, thresholds = deeper(0), gc.get_threshold()
    gc.callbacks.append(let_others_run)
    gc.set_threshold(50, 1000, 1000)
    try:
        found = together(*[functools.partial(deeper, depth) for depth in range(4)])
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(let_others_run)
    assert found == [expected] * 4


def count_and_last(start, limit, delta):
    count, last = 0, start
    for x in tf.range(start, limit, delta):
        count, last = count + 1, x
        if count > 50:
            break
    return count, last


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("bounds", "dtype", "wanted"),
    [
        ((0, 2**31 - 1, 2**30), tf.int32, (2, 2**30)),
        ((0, -(2**31), -(2**30) - 1), tf.int32, (2, -(2**30) - 1)),
        ((2**63 - 6, 2**63 - 1, 3), tf.int64, (2, 2**63 - 3)),
        ((5 - 2**63, -(2**63), -3), tf.int64, (2, 2 - 2**63)),
        ((0, 127, 10), tf.int8, (13, 120)),
        # Ten tenths add up to less than one.
        ((0, 1, 0.1), tf.float64, (10, 0.9)),
    ],
)
def test_a_loop_over_a_range_sees_just_its_elements(bounds, dtype, wanted, jit_compile):
    function = tf.function(count_and_last, jit_compile=jit_compile)
    count, last = function(*[tf.constant(x, dtype) for x in bounds])
    assert (count.numpy(), last.numpy()) == wanted
    assert last.dtype is dtype


def test_a_range_of_floats_is_not_stored_and_has_a_gradient():
    @tf.function
    def squares(start):
        total = 0.0
        for x in tf.range(start, 1e12, 1.0):
            if x > 3:
                break
            total += x * x
        return total

    start = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(start)
        total = squares(start)
    assert (total, tape.gradient(total, start)) == (1 + 4 + 9, 2 + 4 + 6)


def test_the_step_of_a_range_may_be_an_unknown_size():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def function(x):
        return count_and_last(0, 10, tf.shape(x)[0])

    assert [int(x) for x in function(tf.zeros([3]))] == [4, 9]


@pytest.mark.parametrize(
    "body",
    [
        "return abs(x)" + " + x" * 399,
        "".join(f"if n == {k}: return x * {k}\n" for k in range(401)),
    ],
    ids=["long sum", "many returns"],
)
def test_a_function_too_deep_to_convert_runs_as_python(body, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text("def f(x, n):\n" + textwrap.indent(body, "    "))
    with pytest.warns(RuntimeWarning, match="f is too deep for autograph"):
        assert tf.function(runpy.run_path(str(path))["f"])(tf.constant(1), 400) == 400
