"""`keenflow run` and the alias, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest


def python(folder, *arguments, stdin=""):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True)


def run(folder, source, *arguments, stdin=""):
    (folder / "train.py").write_text(textwrap.dedent(source), "utf-8")
    return python(folder, "-m", "keenflow", "run", *(arguments or ["train.py"]), stdin=stdin)


@pytest.mark.parametrize("program", [["train.py"], ["-m", "train"]])
def test_a_program_gets_its_arguments_its_neighbours_and_keenflow(tmp_path, program):
    (tmp_path / "neighbour.py").write_text("import tensorflow as tf\nTWO = tf.constant(2)")
    source = """
        import sys
        from neighbour import TWO
        print(__name__, sys.argv[0].endswith("train.py"), sys.argv[1:], int(TWO * 3), input())
        sys.exit(7)
    """
    arguments = ["--help", "-m", "a b", "--", "-x"]
    result = run(tmp_path, source, *program, *arguments, stdin="typed\n")
    assert (result.returncode, result.stdout) == (7, f"__main__ True {arguments} 6 typed\n")


def test_every_way_to_import_gives_the_same_objects(tmp_path):
    source = """
        import importlib.util, pickle
        import keenflow
        import tensorflow as tf
        import tensorflow.compat.v2 as tf2
        import tensorflow.config.experimental
        from tensorflow import *
        from tensorflow import nn
        from tensorflow.compat.v2.nn import relu
        from tensorflow.python.eager import context

        assert tf2.Variable is tf.Variable is Variable is keenflow.Variable
        assert nn is keenflow.nn and relu is nn.relu
        assert tensorflow.config.experimental is keenflow.config.experimental
        assert context.context().executing_eagerly()
        assert tf.__version__ == tf2.__version__ == "2.22.0" != keenflow.__version__
        assert importlib.util.find_spec("tensorflow") and "matmul" in dir(tf)
        for value in (tf.constant(3), tf.Variable(3)):
            assert type(value).__module__.startswith("tensorflow.python.")
            assert pickle.loads(pickle.dumps(value)).numpy() == 3
    """
    result = run(tmp_path, source)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("import tensorflow.contrib", "ModuleNotFoundError: No module named 'tensorflow.contrib'"),
        ("import tensorflow.python.util.x", "ModuleNotFoundError"),
        ("import tensorflow as tf; tf.nn.nothing", "AttributeError"),
    ],
)
def test_what_is_missing_says_so_at_the_users_line(tmp_path, line, error):
    result = run(tmp_path, line)
    lines = result.stderr.splitlines()
    assert result.returncode == 1 and 'train.py", line 1' in lines[1]
    assert lines[-1].startswith(error) and "keenflow has not built it" in lines[-1]


def test_children_inherit_the_alias(tmp_path):
    source = """
        import multiprocessing, subprocess, sys
        import tensorflow as tf

        def square(x):
            return int(tf.square(x))

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(square, [2, 3]), flush=True)
            line = "from tensorflow.nn import relu; print(int(relu(5)))"
            subprocess.run([sys.executable, "-c", line])
    """
    assert run(tmp_path, source).stdout == "[4, 9]\n5\n"


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m", "absent"]])
def test_an_absent_program_is_named(tmp_path, arguments):
    result = run(tmp_path, "", *arguments)
    assert result.returncode and "absent" in result.stderr and "Traceback" not in result.stderr


def test_another_tensorflow_is_neither_shadowed_nor_replaced_once_imported(tmp_path):
    (tmp_path / "tensorflow.py").write_text("REAL = True")
    untouched = "import keenflow, tensorflow; print(tensorflow.REAL); keenflow.alias_tensorflow()"
    result = python(tmp_path, "-c", untouched)
    assert result.stdout == "True\n" and "TensorFlow is already imported" in result.stderr
    aliased = "import keenflow as k; k.alias_tensorflow(); import tensorflow as t; print(t.int8)"
    assert python(tmp_path, "-c", aliased).stdout == "<dtype: 'int8'>\n"


def test_the_thread_limit_reaches_compiled_code_and_is_then_fixed(tmp_path):
    source = """
        import tensorflow as tf, threadpoolctl
        from keenflow.jit.cpu import runtime
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.function(lambda x: x * x, jit_compile=True)(tf.ones(4))
        print(runtime.thread_count(), {x["num_threads"] for x in threadpoolctl.threadpool_info()})
        tf.config.threading.set_intra_op_parallelism_threads(2)
    """
    result = run(tmp_path, source)
    assert result.stdout == "1 {1}\n" and "RuntimeError: Intra op" in result.stderr
