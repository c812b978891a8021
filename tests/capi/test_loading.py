"""The library in a program that is not linked to it."""

import subprocess

from tests.capi.toolchain import HERE


def test_the_library_works_when_opened_privately_and_again_after_closing(library, tmp_path):
    program = tmp_path / "loading"
    command = ["cc", f"-I{library / 'include'}", HERE / "loading.c", "-o", program, "-ldl"]
    subprocess.run(command, check=True)
    path = library / "lib" / "libtensorflow.so"
    done = subprocess.run([program, path], env={}, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "opened\nopened again\n"), done.stderr
    assert done.stderr.count("Executing op PrintV2 in device") == 2
