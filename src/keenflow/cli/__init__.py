"""The `keenflow` command."""

from collections.abc import Callable
from typing import Annotated

import typer

from keenflow.cli import build_capi, check, doctor, model_commands, run
from keenflow.core.version import VERSION

app = typer.Typer(
    name="keenflow",
    help="Runs TensorFlow programs and models without TensorFlow.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(check.check)
app.command()(model_commands.inspect)
app.command()(model_commands.predict)
app.command()(build_capi.build_capi)
app.command()(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"keenflow {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def main() -> None:
    # A user's program starts once Typer has returned, which would take over its exceptions.
    deferred: list[Callable[[], None]] = []
    try:
        app(obj=deferred, prog_name="keenflow")
    except SystemExit:
        if not deferred:
            raise
    for program in deferred:
        program()
