"""The `keenflow` command."""

from collections.abc import Callable

import typer

from keenflow.cli import build_capi, check, doctor, model_commands, run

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
