"""Writes down the public names: python -m tests.public_api

`public_api.txt` pins each name with its parameters. The stubs in `src/keenflow-stubs` tell editors
where each is defined, which the tables that load them on first use hide.
"""

import ast
import importlib
import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import keenflow
from keenflow.api._namespaces import KERAS, namespaces_in
from keenflow.api._on_demand import NAMES
from tests import signatures

PINNED = Path(__file__).with_suffix(".txt")
STUBS = Path(__file__).parents[1] / "src" / "keenflow-stubs"
_HEADER = "# Written by `make public-api`."


def namespaces(path="keenflow"):
    yield path, importlib.import_module(path)
    for name in namespaces_in(path):
        yield from namespaces(f"{path}.{name}")


def _line(name, member):
    is_ours = (getattr(member, "__module__", None) or "").startswith("keenflow")
    parameters = signatures.parameters(member, True) if callable(member) and is_ours else None
    return name if parameters is None else f"{name}({', '.join(parameters)})"


def listing():
    """Each name, and under the first name of a class, the members that keenflow gave it."""
    lines, seen = [], set()
    for path, namespace in namespaces():
        for name in sorted(namespace.__all__):
            member, title = getattr(namespace, name), f"tf{path.removeprefix('keenflow')}.{name}"
            lines.append(_line(title, member))
            for kind in member.__mro__ if inspect.isclass(member) else ():
                if str(kind.__module__).startswith("keenflow") and kind not in seen:
                    seen.add(kind)
                    public = sorted(x for x in vars(kind) if not x.startswith("_"))
                    lines += [_line(f"{title}.{x}", getattr(member, x)) for x in public]
    return lines


def _origins(path, namespace):
    """The module and the member behind each name that has a place in the source."""
    tree, origins = ast.parse(inspect.getsource(namespace)), {}
    if namespace.__name__ != path and path != "keenflow.raw_ops":
        origins = {name: (namespace.__name__, name) for name in namespace.__all__}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom):
            origins |= {x.asname or x.name: (node.module, x.name) for x in node.names}
    return origins | {k: (f"keenflow.{m}", x) for k, (m, x) in NAMES.get(path, {}).items()}


def stub(path, namespace):
    """A stub exports only what it assigns, or imports as `a as a`."""
    origins = {name: (path, name) for name in namespaces_in(path)} | _origins(path, namespace)
    names, imports, others = {*namespace.__all__, *namespaces_in(path)}, [], []
    if namespace is keenflow:
        imports.append("import keras as keras")
        origins |= {name: ("keras", name) for name in KERAS}
        names |= {"__version__", *KERAS} - {"keras"}
    for name in sorted(names):
        module, member = origins.get(name, (None, None))
        if module is None:
            others.append(f"{name}: typing.Any")
        elif member == name:
            imports.append(f"from {module} import {name} as {name}")
        else:
            imports.append(f"from {module} import {member} as _{name}")
            others.append(f"{name} = _{name}")
    if path.startswith("keenflow.compat.v1"):
        others.append("def __getattr__(name: str) -> typing.Any: ...")
    return "\n".join([_HEADER, "import typing", *imports, *others, ""])


def stub_path(path, namespace):
    place = STUBS.joinpath(*path.split(".")[1:])
    return place / "__init__.pyi" if hasattr(namespace, "__path__") else place.with_suffix(".pyi")


def main():
    PINNED.write_text("\n".join([*listing(), ""]), "utf-8")
    shutil.rmtree(STUBS, ignore_errors=True)
    for path, namespace in namespaces():
        # A layer that defers no name needs no stub.
        if namespace.__name__ != path or path in NAMES:
            stub_path(path, namespace).parent.mkdir(parents=True, exist_ok=True)
            stub_path(path, namespace).write_text(stub(path, namespace), "utf-8")
    (STUBS / "py.typed").write_text("partial\n")
    for command in (["check", "--fix", "--ignore", "E501"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", "-q", *command, STUBS], check=True)


if __name__ == "__main__":
    main()
