"""A save in another process is killed, or runs out of room. A whole save must be left."""

import functools
import itertools
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import keenflow as tf
from keenflow.formats import files
from tests.threads import together

# Every file of the nth save says n. A fork saves once for each line that the process reads.
SAVER = """
import os, resource, signal, sys
import keenflow as tf

def save(kind, folder, number):
    module = tf.Module()
    module.v = tf.Variable(tf.fill([50_000 + number], number))
    module.f = tf.function(lambda: number, [])
    if kind == "model":
        os.makedirs(f"{folder}/{number}", exist_ok=True)
        with open(f"{folder}/{number}/asset", "wb", buffering=0) as file:
            file.write(b"" if number == 2 else b"1")
        module.asset = tf.saved_model.Asset(file.name)
        tf.saved_model.save(module, f"{folder}/model")
    elif kind == "write":
        tf.train.Checkpoint(module).write(f"{folder}/c")
    else:
        tf.train.CheckpointManager(tf.train.Checkpoint(module), folder, 1).save(number)

def die_at(step):
    changes = {"open", "os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir"}
    def hook(event, arguments):
        nonlocal step
        if event in changes and (step := step - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)

for line in sys.stdin:
    kind, folder, trouble, amount = line.rstrip().split("\\t")
    save(kind, folder, 1)
    if not os.fork():
        if trouble == "kill":
            die_at(int(amount))
        else:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(amount), int(amount)))
        try:
            save(kind, folder, 2)
        except tf.errors.ResourceExhaustedError as error:
            os._exit(8 if folder in str(error) else 1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""

each_kind = pytest.mark.parametrize("kind", ["write", "manager", "model"])


@pytest.fixture(scope="module")
def second_save():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SAVER], **pipes) as process:

        def status(*request):
            print(*request, sep="\t", file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield status


def number_in(kind, folder):
    if kind == "model":
        model = tf.saved_model.load(folder / "model")
        values, number = model.v.numpy(), int(model.f())
        if hasattr(model, "asset"):
            assert tf.io.read_file(model.asset) == (b"" if number == 2 else b"1")
    else:
        source = folder / "c" if kind == "write" else folder
        values = tf.train.load_variable(source, "v/.ATTRIBUTES/VARIABLE_VALUE")
        number = values[0]
    np.testing.assert_array_equal(values, np.full(50_000 + number, number))
    return number


@each_kind
def test_a_kill_before_each_change_to_the_files(kind, second_save, tmp_path):
    found = []
    for step in itertools.count():
        status = second_save(kind, tmp_path / str(step), "kill", step)
        found.append(number_in(kind, tmp_path / str(step)))
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert (found[0], found[-2], found) == (1, 2, sorted(found))


def test_a_model_whose_save_was_killed_restores_and_is_saved_over(second_save, tmp_path):
    for step in itertools.count():
        folder = tmp_path / str(step)
        if second_save("model", folder, "kill", step) != -signal.SIGKILL:
            break
        module = tf.Module()
        module.v = tf.Variable([0], shape=[None])
        tf.train.Checkpoint(module).restore(folder / "model").expect_partial()
        assert module.v[0] == number_in("model", folder)
        assert second_save("model", folder, "kill", 10**6) == 0
        assert number_in("model", folder) == 2
        assert not list(folder.rglob("*.pending-" + "?" * 16))


def numbered(number):
    module = tf.Module()
    module.v = tf.Variable(tf.fill([50_000 + number], number))
    module.f = tf.function(lambda: number, [])
    return module


def test_what_others_write_to_the_folder_during_a_save_stays(tmp_path, monkeypatch):
    folder, module, write = tmp_path / "model", numbered(2), files.write_new
    tf.saved_model.save(numbered(1), folder)
    (folder / "log").write_text("old")
    before = folder.stat().st_ino

    def meanwhile(*arguments):
        (folder / "new").write_text("new")
        (folder / "new").replace(folder / "log")
        write(*arguments)

    monkeypatch.setattr(files, "write_new", meanwhile)
    tf.saved_model.save(module, folder)
    assert sorted(os.listdir(folder)) == ["assets", "log", "saved_model.pb", "variables"]
    assert ((folder / "log").read_text(), folder.stat().st_ino) == ("new", before)
    assert number_in("model", tmp_path) == 2


def test_loads_among_saves_to_one_folder_find_whole_models(tmp_path):
    saves = [
        functools.partial(tf.saved_model.save, numbered(n), tmp_path / "model") for n in range(3)
    ]
    saves[0]()
    for _ in range(5):
        found = together(*saves, lambda: {number_in("model", tmp_path) for _ in range(3)})[-1]
        assert found <= {0, 1, 2}


def test_a_save_in_the_middle_of_another_does_not_wait_for_it(tmp_path, monkeypatch):
    replace = files.replace

    def then_a_handler_saves(*arguments):
        replace(*arguments)
        monkeypatch.undo()
        tf.saved_model.save(numbered(2), tmp_path / "model")
        assert number_in("model", tmp_path) == 2

    monkeypatch.setattr(files, "replace", then_a_handler_saves)
    tf.saved_model.save(numbered(1), tmp_path / "model")
    assert number_in("model", tmp_path) == 1


def test_what_a_killed_save_left_does_not_hide_another_program_s_save(second_save, tmp_path):
    tf.saved_model.save(numbered(9), tmp_path / "other")
    for step in itertools.count():
        if second_save("model", tmp_path / str(step), "kill", step) != -signal.SIGKILL:
            break
        shutil.copytree(tmp_path / "other", tmp_path / f"{step}/model", dirs_exist_ok=True)
        assert number_in("model", tmp_path / str(step)) == 9


def test_a_save_that_fails_changes_nothing_and_blocks_no_other(tmp_path):
    tf.saved_model.save(numbered(1), tmp_path / "model")
    (tmp_path / "model/assets/words").mkdir()
    (tmp_path / "words").touch()
    module = numbered(2)
    module.words = tf.saved_model.Asset(tmp_path / "words")
    with pytest.raises(tf.errors.FailedPreconditionError):
        tf.saved_model.save(module, tmp_path / "model")
    assert number_in("model", tmp_path) == 1
    tf.saved_model.save(numbered(3), tmp_path / "model")
    assert number_in("model", tmp_path) == 3


@pytest.mark.parametrize(
    "save", [tf.saved_model.save, lambda x, at: tf.train.Checkpoint(x).save(at)]
)
def test_a_file_in_the_place_of_a_folder(save, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tf.errors.FailedPreconditionError, match="ot a directory"):
        save(numbered(1), tmp_path / "file/inside")


@each_kind
@pytest.mark.parametrize("limit", [0, 100_000])
def test_a_full_disk(kind, limit, second_save, tmp_path):
    assert second_save(kind, tmp_path, "limit", limit) == 8
    assert number_in(kind, tmp_path) == 1
    assert not [name for _, *names in os.walk(tmp_path) for name in names if ".tmp-" in str(name)]
