"""`keenflow run`."""

import functools
import importlib.util
import os
import runpy
import sys
from types import TracebackType
from typing import Annotated

import typer

from keenflow.alias import alias_tensorflow


def run(
    context: typer.Context,
    program: Annotated[str, typer.Argument(help="A script, or with -m the name of a module.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed on as they are.")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as `python -m` does.")] = False,
) -> None:
    """Run a Python program in which `import tensorflow` gives keenflow."""
    if not module and not os.path.exists(program):
        raise typer.BadParameter(f"there is no file {program!r}", param_hint="PROGRAM")
    context.obj.append(functools.partial(_start, program, arguments or [], module))


def _start(program: str, arguments: list[str], is_module: bool) -> None:
    sys.argv = [program, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(program))
    alias_tensorflow()
    if is_module and importlib.util.find_spec(program.partition(".")[0]) is None:
        sys.exit(f"keenflow run: no module named {program}")
    try:
        if is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(program), run_name="__main__")
    except Exception as error:
        error.__traceback__ = _from_the_program(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)


def _from_the_program(frames: TracebackType | None) -> TracebackType | None:
    while frames is not None and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    return frames
