"""`keenflow check`."""

import ast
import importlib.util
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from keenflow.api._namespaces import KERAS
from keenflow.cli import names

_SUFFIXES = (".py", ".ipynb")
# A notebook's line for the shell or for IPython.
_MAGIC = re.compile(r"^(\s*)(\w+\s*=\s*)?[%!].*", re.MULTILINE)


def check(
    paths: Annotated[
        list[Path], typer.Argument(exists=True, help="Python files, notebooks or folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """List the TensorFlow names that a program uses and keenflow lacks, without running it.

    The exit status is 1 if any is missing, and 2 if a file cannot be read.
    """
    files = list(dict.fromkeys(file for path in paths for file in _files(path)))
    if not files:
        raise typer.BadParameter("no .py or .ipynb file is there", param_hint="PATHS")
    used: set[str] = set()
    missing: list[dict[str, Any]] = []
    unread: list[dict[str, str]] = []
    for file in files:
        try:
            found = sorted(set(names.used_names(_parse(file))))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            unread.append({"file": str(file), "reason": str(error) or "it is nested too deeply"})
            continue
        used.update(name for _, name in found)
        missing += [
            {
                "file": str(file),
                **_place(file, line),
                "name": "tf" + name.removeprefix("tensorflow"),
            }
            for line, name in found
            if names.is_missing(name)
        ]
    if as_json:
        typer.echo(json.dumps({"used": len(used), "missing": missing, "unread": unread}, indent=2))
    else:
        _report(len(files) - len(unread), len(used), missing, unread)
    raise typer.Exit(2 if unread else 1 if missing else 0)


def _report(
    read: int, used: int, missing: list[dict[str, Any]], unread: list[dict[str, str]]
) -> None:
    for entry in missing:
        cell = f"cell {entry['cell']}:" if "cell" in entry else ""
        typer.echo(f"{entry['file']}:{cell}{entry['line']}: {entry['name']}")
    for failure in unread:
        typer.echo(f"{failure['file']}: cannot be read: {failure['reason']}", err=True)
    lacking = len({entry["name"] for entry in missing})
    typer.echo(f"keenflow lacks {lacking or 'none'} of {used} TensorFlow names in {read} file(s).")
    wants_keras = any(x["name"].split(".")[1] in KERAS for x in missing)
    if wants_keras and importlib.util.find_spec("keras") is None:
        typer.echo("Keras's names need an extra: pip install 'keenflow[keras]'")


def _files(path: Path) -> Iterator[Path]:
    """Hidden folders and virtual environments are not the program."""
    if not path.is_dir():
        yield path
        return
    for folder, inside, files in os.walk(path):
        kept = [x for x in inside if x[0] != "." and not Path(folder, x, "pyvenv.cfg").exists()]
        inside[:] = sorted(kept)
        yield from (
            Path(folder, name) for name in sorted(files) if name.lower().endswith(_SUFFIXES)
        )


# A notebook is one program, whose cells are numbered in the high digits of its lines.
_LINES_PER_CELL = 100_000


def _is_notebook(file: Path) -> bool:
    return file.suffix.lower() == ".ipynb"


def _place(file: Path, line: int) -> dict[str, int]:
    cell, in_cell = divmod(line, _LINES_PER_CELL)
    return {"cell": cell, "line": in_cell} if _is_notebook(file) else {"line": line}


def _parse(file: Path) -> ast.AST:
    with warnings.catch_warnings(action="ignore"):
        if not _is_notebook(file):
            return ast.parse(file.read_bytes(), file.name)
        body = []
        for number, source in _cells(json.loads(file.read_bytes())):
            tree = _parse_cell(source, f"cell {number}")
            body += ast.increment_lineno(tree, number * _LINES_PER_CELL).body
        return ast.Module(body, [])


def _parse_cell(source: str, name: str) -> ast.Module:
    try:
        # A line of plain Python may start with `%` or `!=` too.
        return ast.parse(source, name)
    except SyntaxError:
        return ast.parse(_MAGIC.sub(r"\1pass", source), name)


def _cells(notebook: Any) -> list[tuple[int, str]]:
    try:
        cells = enumerate(notebook["cells"], 1)
        code = [(n, "".join(cell["source"])) for n, cell in cells if cell["cell_type"] == "code"]
    except (KeyError, TypeError):
        raise ValueError("it is not a notebook of format 4") from None
    foreign = re.compile(r"%%(?!time|capture)")
    return [(number, source) for number, source in code if not foreign.match(source)]
