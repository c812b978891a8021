"""Builds `libtensorflow.so`, its headers and its pkg-config file."""

import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from keenflow.api.version import VERSION
from keenflow.capi import headers, stubs
from keenflow.capi.exports import all_exports

_NAME = "libtensorflow.so"
# Bindings ask for these too.
_OTHER_NAMES = ("libtensorflow.so.2", "libtensorflow_framework.so")
_PACKAGE = """\
prefix={prefix}
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: TensorFlow
Description: TensorFlow's C API, on keenflow
Version: {version}
Libs: -L${{libdir}} -ltensorflow
Cflags: -I${{includedir}}
"""


class BuildError(Exception):
    """Something that the build needs is missing, or the compiler failed."""


def build(out: Path) -> Path:
    """Returns the library's path. An earlier one is replaced only once the new one is whole."""
    compiler, python_library = _compiler(), _python_library()
    out = out.resolve()
    library, included = out / "lib" / _NAME, headers.completed()
    (out / "lib" / "pkgconfig").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        work = Path(folder)
        sources = {"settings.h": _settings(python_library), "stubs.c": _stubs(list(included))}
        _write(work, included | sources)
        paths = {work, headers.NATIVE, *map(sysconfig.get_path, ("include", "platinclude"))}
        command = [*compiler, "-shared", "-fPIC", "-O1", "-pthread", "-fvisibility=hidden"]
        command += [f"-I{path}" for path in paths]
        command += [*map(str, [work / "stubs.c", *sorted(headers.NATIVE.glob("*.c"))])]
        # A program then finds the library by its full path, with no rpath and no variable set.
        command += ["-Xlinker", f"-soname={library}", "-Xlinker", f"-rpath={python_library.parent}"]
        # The interpreter cannot be stopped and started again.
        command += ["-Wl,-z,nodelete", str(python_library), "-ldl", "-o", str(work / _NAME)]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if run.returncode:
            raise BuildError(f"{compiler[0]} failed:\n{run.stderr}")
        os.replace(work / _NAME, library)
    for name in _OTHER_NAMES:
        library.with_name(name).unlink(missing_ok=True)
        library.with_name(name).symlink_to(_NAME)
    _write(out / "include", included)
    prefix = "".join(x if x.isalnum() or x in "/._-" else f"\\{x}" for x in str(out))
    _write(
        library.parent, {"pkgconfig/tensorflow.pc": _PACKAGE.format(prefix=prefix, version=VERSION)}
    )
    return library


def _compiler() -> list[str]:
    if sys.platform != "linux":
        raise BuildError(f"The C library is built on Linux only, not on {sys.platform}.")
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if shutil.which(command[0]) is None:
        raise BuildError(f"There is no C compiler named {command[0]}. Install one, or set CC.")
    return command


def _python_library() -> Path:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    library = Path(sysconfig.get_config_var("LIBDIR"), name)
    header = Path(sysconfig.get_path("include"), "Python.h")
    for path in (library, header):
        if not path.exists():
            raise BuildError(
                f"{path} is missing. Install this Python's development files (python3-dev on "
                "Debian), or use one that was built with --enable-shared."
            )
    return library


def _settings(python_library: Path) -> str:
    # The first entry is the folder of this command, which is no part of the environment.
    search = [os.path.abspath(path) for path in sys.path[not sys.flags.safe_path :]]
    settings = {
        "KF_PYTHON": _literal(sys.executable),
        "KF_PYTHON_LIBRARY": _literal(str(python_library)),
        "KF_SEARCH_PATH": ", ".join(map(_literal, search)),
        "KF_USER_SITE": int(bool(site.ENABLE_USER_SITE)),
        "KF_VERSION": _literal(VERSION),
    }
    return "".join(f"#define {name} {value}\n" for name, value in settings.items())


def _literal(text: str) -> str:
    """Any path as a C string."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _stubs(header_names: list[str]) -> str:
    includes = [f'#include "{name}"' for name in ("embed.h", *header_names)]
    return "\n".join([*includes, "", *map(stubs.stub, all_exports())])


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(text))
