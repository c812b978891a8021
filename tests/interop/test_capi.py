"""The library under TensorFlow's own headers."""

import re
import subprocess
from operator import attrgetter

import pytest

from tests.capi import toolchain

# This environment has TensorFlow's NumPy and protobuf, so the library is built in the other.
PYTHON = toolchain.HERE.parents[1] / ".venv" / "bin" / "python"
DECLARATION = re.compile(r"^TF_CAPI_EXPORT ([^;(]*?)\b(TFE?_\w+)(\([^;]*\));", re.MULTILINE)
ASM_LABEL = re.compile(r'\s*__asm__\("\w+"\)')


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return toolchain.build_library(PYTHON, tmp_path_factory.mktemp("capi"))


@pytest.mark.parametrize("source", toolchain.PROGRAMS, ids=attrgetter("stem"))
def test_a_program_built_with_tensorflows_headers_prints_the_same(source, library, tmp_path):
    program = toolchain.compiled(source, tmp_path, library, tensorflow_headers=True)
    expected = source.with_suffix(".out").read_text()
    assert toolchain.run(program).splitlines() == expected.splitlines()


def test_each_prototype_is_tensorflows(library, tmp_path):
    headers = sorted((library / "include" / "tensorflow").rglob("*.h"))
    lines = [f'#include "{path.relative_to(library / "include")}"' for path in headers]
    lines += ["#include <type_traits>", "using namespace tensorflow;"]
    found = [
        x for path in headers for x in DECLARATION.findall(ASM_LABEL.sub("", path.read_text()))
    ]
    assert len(found) == sum(path.read_text().count("\nTF_CAPI_EXPORT ") for path in headers) > 200
    for returns, name, parameters in found:
        lines.append(f"{returns} own_{name}{parameters};")
        lines.append(f"static_assert(std::is_same_v<decltype(own_{name}), decltype({name})>);")
    source = tmp_path / "prototypes.cc"
    source.write_text("\n".join(lines))
    include = f"-I{toolchain.tensorflow_folder() / 'include'}"
    command = ["c++", "-std=gnu++17", "-w", "-fsyntax-only", include, source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
