"""What `tf.saved_model.save` writes, as keenflow loads it. `tests/interop` asks TensorFlow."""

import os
import pathlib

import numpy as np
import pytest

import keenflow as tf
from tests.distribute.cpus import logical_cpus
from tests.saving.exports import CASES, assert_same, plain

WRITTEN = pathlib.Path(__file__).parent / "written"
SCALAR = [tf.TensorSpec([])]


def holding(**attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(module, *args, **kwargs):
        tf.saved_model.save(module, tmp_path / "model", *args, **kwargs)
        return tf.saved_model.load(tmp_path / "model")

    return save_and_load


@pytest.mark.parametrize("name", CASES)
def test_a_model_saved_twice_over_behaves_as_the_original(name, tmp_path, reloaded):
    original, use = CASES[name](tf, tmp_path)
    loaded = reloaded(reloaded(original))
    assert_same(plain(tf, use(tf, loaded)), plain(tf, use(tf, original)))


def test_the_checkpoint_of_the_first_version_opens():
    """The files in `written` are never made again."""
    items = [tf.Variable(tf.zeros([2])), {"größe": tf.Variable("")}]
    checkpoint = tf.train.Checkpoint(items=items)
    checkpoint.restore(tf.train.latest_checkpoint(WRITTEN / "checkpoint")).assert_consumed()
    assert items[0].numpy().tolist() == [1.5, -2.0]
    assert (items[1]["größe"].numpy(), int(checkpoint.save_counter)) == (b"text", 1)


def test_the_model_of_the_first_version_opens():
    """It multiplies `x` by the variable `w`, which is 2, as many times as `turns` says."""
    model = tf.saved_model.load(WRITTEN / "model")
    with tf.GradientTape() as tape:
        y = model.power(3.0, 4)
    assert (float(y), float(tape.gradient(y, model.w))) == (48, 96)
    assert float(model.signatures["serving_default"](x=1.0, turns=3)["output_0"]) == 8
    assert pathlib.Path(os.fsdecode(model.note.asset_path.numpy())).read_text() == "carried\n"


def test_a_checkpoint_restores_from_a_models_folder(tmp_path):
    tf.saved_model.save(holding(v=tf.Variable(3)), tmp_path)
    module = holding(v=tf.Variable(0))
    tf.train.Checkpoint(module).restore(tmp_path)
    assert int(module.v) == 3


@pytest.mark.parametrize(
    ("names", "signatures"), [("", []), ("f", ["serving_default"]), ("fg", [])]
)
def test_only_a_sole_function_becomes_the_signature(names, signatures, reloaded):
    module = holding(**{name: tf.function(tf.negative, SCALAR) for name in names})
    assert list(reloaded(module).signatures) == signatures


def test_a_signature_names_its_tensors_and_is_kept_by_a_second_save(reloaded):
    f = tf.function(lambda b, a: {"sum": a + b, "less": b - a}, SCALAR * 2)
    found = reloaded(reloaded(tf.Module(), {"both": f})).signatures["both"](a=1.0, b=5.0)
    assert {name: float(x) for name, x in found.items()} == {"sum": 6, "less": 4}


def test_a_variable_that_tracing_creates_is_saved(reloaded):
    class Lazy(tf.Module):
        @tf.function(input_signature=SCALAR)
        def __call__(self, x):
            if not hasattr(self, "w"):
                self.w = tf.Variable(4.0)
            return x * self.w

    loaded = reloaded(holding(inner=Lazy()))
    assert (float(loaded.inner(2.0)), float(loaded.inner.w)) == (8, 4)


def test_a_large_constant_is_written_once(tmp_path):
    table = tf.range(100_000.0)
    functions = {name: tf.function(lambda x: x * table, SCALAR) for name in "fgh"}
    tf.saved_model.save(holding(**functions), tmp_path, functions)
    assert 400_000 < (tmp_path / "saved_model.pb").stat().st_size < 420_000


def test_a_trace_with_an_object_argument_is_left_out_with_a_warning(reloaded, caplog):
    module = holding(f=tf.function(lambda x, how=np.sin: x + 1))
    module.f(tf.constant(1.0))
    module.f(tf.constant(1.0), None)
    loaded = reloaded(module)
    assert "A trace of f is not saved" in caplog.text
    assert float(loaded.f(tf.constant(1.0), None)) == 2
    with pytest.raises(ValueError, match="Could not find matching"):
        loaded.f(tf.constant(1.0))


def test_a_custom_gradient_in_a_branch_is_refused_and_not_replaced(reloaded):
    steep = tf.custom_gradient(lambda x: (tf.round(x), lambda dy: 5 * dy))
    module = holding(f=tf.function(lambda x: tf.cond(x > 0, lambda: steep(x), lambda: x), SCALAR))
    loaded, x = reloaded(module), tf.Variable(1.2)
    assert float(loaded.f(x)) == 1
    with pytest.raises(LookupError):
        with tf.GradientTape() as tape:
            y = loaded.f(x)
        tape.gradient(y, x)


def test_a_wide_index_out_of_range_takes_the_last_branch(reloaded):
    def pick(index):
        return tf.switch_case(index, [lambda: 10, lambda: 11, lambda: 12])

    loaded = reloaded(holding(f=tf.function(pick, [tf.TensorSpec([], tf.int64)])))
    assert [int(loaded.f(x)) for x in (0, 2**32, -(2**32) + 1)] == [10, 12, 12]


def test_a_strategys_variables_are_saved_as_plain_ones(reloaded):
    with logical_cpus(2):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            summed = {"synchronization": tf.VariableSynchronization.ON_READ}
            total = tf.Variable(3.0, aggregation=tf.VariableAggregation.SUM, **summed)
            module = holding(w=tf.Variable(1.0), total=total)
        module.f = tf.function(lambda x: module.w.assign_add(x) * module.total, SCALAR)
        loaded = reloaded(module)
    assert [float(x) for x in (loaded.f(1.0), loaded.w, loaded.total)] == [12, 2, 6]


def test_other_files_stay_and_those_of_the_old_model_go(tmp_path):
    folder = tmp_path / "model"
    (folder / "assets.extra").mkdir(parents=True)
    for name in ("assets.extra/notes", "fingerprint.pb", "saved_model.pbtxt"):
        (folder / name).write_text("old")
    tf.saved_model.save(tf.Module(), folder)
    assert sorted(os.listdir(folder)) == ["assets", "assets.extra", "saved_model.pb", "variables"]
    assert (folder / "assets.extra" / "notes").read_text() == "old"
    assert os.listdir(tmp_path) == ["model"]


def test_the_working_folder_is_saved_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value in (1, 2):
        tf.saved_model.save(holding(v=tf.Variable(value)), ".")
    assert int(tf.saved_model.load(".").v) == 2


def _untracked():
    hidden = tf.Variable(1.0, name="hidden")
    return holding(f=tf.function(lambda x: x * hidden, SCALAR)), None


def _calling_python():
    return holding(f=tf.function(lambda x: tf.py_function(abs, [x], tf.float32), SCALAR)), None


REFUSED = {
    "untracked": (_untracked, AssertionError, "hidden:0"),
    "python": (_calling_python, tf.errors.UnimplementedError, "PyFunc"),
    "no trackable": (lambda: (object(), None), ValueError, "Trackable"),
    "no specs": (lambda: (tf.Module(), tf.function(abs)), ValueError, "input_signature"),
    "nested": (lambda: (tf.Module(), tf.function(lambda x: [[x]], SCALAR)), ValueError, "output_0"),
    "reserved": (lambda: (holding(signatures=tf.Variable(1)), None), ValueError, "reserved"),
    "no asset": (
        lambda: (holding(a=tf.saved_model.Asset("absent.txt")), None),
        tf.errors.NotFoundError,
        "absent.txt",
    ),
}


@pytest.mark.parametrize(("build", "error", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refused_save_writes_nothing(build, error, cause, tmp_path):
    module, signatures = build()
    with pytest.raises(error, match=cause):
        tf.saved_model.save(module, tmp_path / "model", signatures)
    assert not os.listdir(tmp_path)
