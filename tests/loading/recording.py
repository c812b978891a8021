"""Files that TensorFlow has written, kept with what it computes from them.

A case in `exported/` is two functions of `tf` and a folder. Only TensorFlow runs the first, which
writes the files. `python -m tests.record <topic>` records a file of cases.
"""

import base64
import json
import lzma
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests import answers
from tests.fingerprint import fingerprint


class Case(NamedTuple):
    export: Callable
    use: Callable

    @property
    def key(self):
        return f"{self.use.__name__} {fingerprint(self.export)} {fingerprint(self.use)}"


def exported_by(export):
    """Makes a case of `use(tf, folder)`, which both frameworks run on what TensorFlow exports."""
    return lambda use: Case(export, use)


def cases(module):
    return {name: x for name, x in vars(module).items() if isinstance(x, Case)}


def unpack(entry, folder):
    for name, content in json.loads(lzma.decompress(base64.b64decode(entry["files"]))).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode("latin-1"))


def _pack(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes().decode("latin-1") for path in paths}
    return base64.b64encode(lzma.compress(json.dumps(files).encode())).decode()


def answer(tf, module):
    found = {}
    for case in cases(module).values():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            case.export(tf, folder)
            found[case.key] = {
                "files": _pack(folder),
                "result": answers.encode(tf, case.use(tf, folder)),
            }
    return found
