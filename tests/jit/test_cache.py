"""The disk cache of machine code."""

import shutil
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.jit import cache
from keenflow.jit.cpu import llvm, runtime
from tests.jit.observing import compiling_for, natively, targets


@pytest.fixture
def folder(tmp_path, monkeypatch):
    with llvm.lock:
        runtime.load()
    monkeypatch.setenv("KEENFLOW_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compile_and_check():
    assert natively(lambda x: tf.square(x) + 1, np.float32([2, 3])).tolist() == [5, 10]


def test_a_second_compilation_is_read_from_disk(folder, monkeypatch):
    compile_and_check()
    monkeypatch.setattr(llvm, "_translate", None)
    compile_and_check()


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + bytes(400) + b[499:]]
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    compile_and_check()
    (entry,) = folder.iterdir()
    intact = entry.read_bytes()
    entry.write_bytes(damage(intact))
    compile_and_check()
    assert entry.read_bytes() == intact


def test_each_processor_has_its_own_entry(folder):
    for target in targets():
        with compiling_for(target):
            compile_and_check()
    assert len(list(folder.iterdir())) == len(targets())


def test_a_folder_that_others_can_write_is_not_used(folder):
    folder.mkdir()
    folder.chmod(0o777)
    compile_and_check()
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file is in the way")
    compile_and_check()


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    compile_and_check()
    folder.chmod(0o500)
    # Permissions do not stop root.
    monkeypatch.setattr("tempfile.mkstemp", mock.Mock(side_effect=PermissionError))
    assert natively(tf.negative, np.float32([2])).tolist() == [-2]
    monkeypatch.setattr(llvm, "_translate", None)
    compile_and_check()


def test_a_folder_may_be_deleted_at_any_time(folder):
    compile_and_check()
    shutil.rmtree(folder)
    compile_and_check()
    assert len(list(folder.iterdir())) == 1


def test_old_entries_go_when_the_cache_is_full(folder, monkeypatch):
    for key in "abc":
        cache.store(key, bytes(1000))
    monkeypatch.setattr(cache, "_MOST_BYTES", 2500)
    cache._trim.cache_clear()
    cache.store("d", bytes(1000))
    assert len(list(folder.iterdir())) == 3
    assert cache.load("d") == bytes(1000)
