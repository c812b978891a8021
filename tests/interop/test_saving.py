"""TensorFlow loads, runs and differentiates what keenflow saves, and keenflow what it saves."""

import functools
import pathlib
import tempfile

import numpy as np
import pytest
import tensorflow

import keenflow
from tests.saving.exports import CASES, assert_same, plain

both_ways = pytest.mark.parametrize(
    ("saver", "loader"), [(keenflow, tensorflow), (tensorflow, keenflow)], ids=["ours", "theirs"]
)


def built(tf, name, tmp_path):
    return CASES[name](tf, pathlib.Path(tempfile.mkdtemp(dir=tmp_path)))


@both_ways
@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_behaves_as_tensorflows_own_object(name, saver, loader, tmp_path):
    original, use = built(tensorflow, name, tmp_path)
    saver.saved_model.save(built(saver, name, tmp_path)[0], str(tmp_path / "model"))
    loaded = loader.saved_model.load(str(tmp_path / "model"))
    assert_same(plain(loader, use(loader, loaded)), plain(tensorflow, use(tensorflow, original)))


@both_ways
@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_saved_again(name, saver, loader, tmp_path):
    original, use = built(tensorflow, name, tmp_path)
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    saver.saved_model.save(built(saver, name, tmp_path)[0], first)
    loader.saved_model.save(loader.saved_model.load(first), second)
    loaded = saver.saved_model.load(second)
    assert_same(plain(saver, use(saver, loaded)), plain(tensorflow, use(tensorflow, original)))


@both_ways
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"many_traces", "composites"}))
def test_a_checkpoint_carries_the_state(name, saver, loader, tmp_path):
    source, use = built(saver, name, tmp_path)
    use(saver, source)
    saver.train.CheckpointManager(saver.train.Checkpoint(m=source), tmp_path, 1).save()
    target = built(loader, name, tmp_path)[0]
    latest = loader.train.latest_checkpoint(tmp_path)
    loader.train.Checkpoint(m=target).restore(latest).assert_consumed()
    assert_same(plain(loader, use(loader, target)), plain(saver, use(saver, source)))


@both_ways
def test_many_tensors_of_every_dtype(saver, loader, tmp_path):
    """Enough keys for several blocks of the index."""
    names = ["bfloat16", "float16", "float64", "complex128", "int8", "uint16", "uint64", "bool"]
    values = {x: saver.cast([[0, 1, 2]], x) for x in names}
    values["strings"] = saver.constant([[b"", b"\x00\xff" * 200]])
    values |= {f"{'long' * 100}{n}": saver.constant(n) for n in range(1000)}
    variables = {name: saver.Variable(value) for name, value in values.items()}
    prefix = saver.train.Checkpoint(**variables).write(str(tmp_path / "c"))
    reader = loader.train.load_checkpoint(prefix)
    for name, value in values.items():
        found = reader.get_tensor(f"{name}/.ATTRIBUTES/VARIABLE_VALUE")
        np.testing.assert_array_equal(found, value.numpy(), strict=True)


def test_a_sliced_variable_is_restored_by_name(tmp_path):
    whole = np.arange(60000, dtype="f").reshape(20000, 3)
    tensorflow.raw_ops.SaveV2(
        prefix=str(tmp_path / "c"),
        tensor_names=["w"] * 3,
        shape_and_slices=[f"20000 3 {x}" for x in ("0,100:-", "100,19900:0,1", "100,19900:1,2")],
        tensors=[whole[:100], whole[100:, :1], whole[100:, 1:]],
    )
    variable = keenflow.Variable(np.zeros_like(whole), name="w")
    keenflow.train.Checkpoint(v=variable).restore(tmp_path / "c").assert_consumed()
    np.testing.assert_array_equal(variable.numpy(), whole)


@pytest.mark.parametrize(
    ("name", "x"), [("dense", [[1.0, 0.5]]), ("loop", [0.5, 1.0]), ("tables_and_assets", ["blue"])]
)
def test_a_session_serves_the_signature_and_saves_its_state(name, x, tmp_path):
    """A model server takes this way in."""
    v1, folder = tensorflow.compat.v1, str(tmp_path / "model")
    keenflow.saved_model.save(built(keenflow, name, tmp_path)[0], folder)
    original = built(tensorflow, name, tmp_path)[0]
    call = functools.partial(getattr(original, "f", original), tensorflow.constant(x))
    expected = [plain(tensorflow, call()) for _ in range(2)]
    with v1.Session(graph=v1.Graph()) as session:
        meta_graph = v1.saved_model.load(session, ["serve"], folder)
        signature, saver = meta_graph.signature_def["serving_default"], meta_graph.saver_def
        fetches = [info.name for _, info in sorted(signature.outputs.items())]
        file = {saver.filename_tensor_name: str(tmp_path / "state")}

        def run():
            return [*map(np.asarray, session.run(fetches, {signature.inputs["x"].name: x}))]

        found = [run()]
        session.run(saver.save_tensor_name, file)
        run()
        session.run(saver.restore_op_name, file)
        found.append(run())
    for one, other in zip(found, expected, strict=True):
        assert_same([a.astype(b.dtype) for a, b in zip(one, other, strict=True)], other)


def test_signatures_look_as_tensorflows_do(tmp_path):
    def described(tf):
        module = tf.Module()
        module.w = tf.Variable(2.0)
        f = tf.function(lambda z, pair: {"sum": z + pair[0], "scaled": pair[1] * module.w})
        specs = tf.TensorSpec([None]), [tf.TensorSpec([]), tf.TensorSpec([2], name="given")]
        folder = str(tmp_path / tf.__name__)
        tf.saved_model.save(module, folder, {"größe": f.get_concrete_function(*specs)})
        loaded = tensorflow.saved_model.load(folder)
        signature, one = loaded.signatures["größe"], tensorflow.ones
        results = signature(z=one([3]), pair=one([]) * 5, given=one([2]))
        values = {key: value.numpy().tolist() for key, value in results.items()}
        return signature.structured_input_signature, signature.structured_outputs, values

    assert described(keenflow) == described(tensorflow)


def test_an_unsaved_gradient_is_refused(tmp_path):
    options = keenflow.saved_model.SaveOptions(experimental_custom_gradients=False)
    module, use = built(keenflow, "custom_gradient", tmp_path)
    keenflow.saved_model.save(module, tmp_path / "model", options=options)
    loaded = tensorflow.saved_model.load(str(tmp_path / "model"))
    assert loaded.f([0.4, 1.3]).numpy().tolist() == module.f([0.4, 1.3]).numpy().tolist()
    with pytest.raises(LookupError, match="No gradient defined"):
        use(tensorflow, loaded)
