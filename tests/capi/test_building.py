"""What `build-capi` writes, and the programs that need more than the library."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from keenflow.capi import headers
from tests.capi import toolchain
from tests.devices.remote.clusters import started

ROOT = toolchain.HERE.parents[1]


def output_of(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=environment or None)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exported(library):
    listed = output_of("nm", "--dynamic", "--defined-only", library / "lib/libtensorflow.so")
    return {line.split()[-1] for line in listed.splitlines()}


def plain(symbol):
    """Without C++'s decoration."""
    found = re.match(r"_ZN10tensorflow(\d+)", symbol)
    return symbol[found.end() :][: int(found[1])] if found else symbol


def test_the_library_exports_what_its_headers_declare_and_no_more(library):
    text = "".join(path.read_text() for path in (library / "include").rglob("*.h"))
    declared = re.findall(r"^TF_CAPI_EXPORT [^(]*?(\w+)\(", text, re.MULTILINE)
    assert sorted(declared) == sorted(map(plain, exported(library)))


@pytest.mark.parametrize("name", headers.completed())
def test_each_header_stands_alone_in_strict_c(name, library):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
    output_of("cc", *flags, f"-I{library / 'include'}", "-x", "c", library / "include" / name)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="there is no pkg-config")
def test_pkg_config_names_the_folders(library):
    program, folder = shutil.which("pkg-config"), library / "lib/pkgconfig"
    flags = subprocess.run(
        [program, "--cflags", "--libs", "tensorflow"],
        env={"PKG_CONFIG_PATH": str(folder)},
        capture_output=True,
        check=True,
    ).stdout
    words = [word.encode("latin-1").decode() for word in shlex.split(flags.decode("latin-1"))]
    assert words == [f"-I{library}/include", f"-L{library}/lib", "-ltensorflow"]


def test_a_missing_compiler_is_named(tmp_path):
    command = [sys.executable, "-m", "keenflow", "build-capi", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, env={"CC": "no-such-cc"})
    assert done.returncode == 1 and "no C compiler named no-such-cc" in done.stderr
    assert not (tmp_path / "out").exists()


def test_python_itself_can_load_the_library(library):
    program = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(library.TF_DataTypeSize(2))
"""
    assert output_of(sys.executable, "-c", program, library / "lib/libtensorflow.so") == "8\n"


def test_the_example_fits_its_line(library, tmp_path):
    program = toolchain.compiled(ROOT / "examples/parallel_training.c", tmp_path, library)
    assert toolchain.run(program).endswith("y = 3.0000 x -2.0000\n")


def test_a_program_runs_ops_on_a_cluster(library, tmp_path):
    program = toolchain.compiled(toolchain.HERE / "cluster.c", tmp_path, library)
    with started(2) as client:
        assert toolchain.run(program, client.scheduler.address) == "passed\n"
