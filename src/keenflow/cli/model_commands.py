"""`keenflow inspect` and `keenflow predict`: their options and their exit status."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from keenflow.core.errors import OpError

_Model = Annotated[
    Path,
    Argument(
        help="A SavedModel's folder or .pb, a folder of numbered versions, or a frozen graph."
    ),
]
_Tags = Annotated[
    str | None, Option(metavar="TAG,...", help="Choose a graph of a SavedModel that has several.")
]
_AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
_Trusted = Annotated[
    bool, Option("--trusted", help="Let the model read and write files outside its folder.")
]


def inspect(
    model: _Model, tags: _Tags = None, trusted: _Trusted = False, as_json: _AsJson = False
) -> None:
    """Show a model's signatures, shapes and variables, and the ops that keenflow lacks for it.

    The exit status is 1 if an op is missing, and 2 if the model cannot be loaded.
    """
    from keenflow.cli.models import description

    with _reporting(as_json, trusted):
        found = description.describe(model, tags)
    typer.echo(json.dumps(found, indent=2) if as_json else description.as_text(found))
    if found["load_error"]:
        typer.echo(f"keenflow: {found['load_error']}", err=True)
    raise typer.Exit(1 if found["missing_ops"] else 2 if found["load_error"] else 0)


def predict(
    model: _Model,
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]FILE...",
            help="A .npy, .npz, .json or .csv file. NAME says which input it is for.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write a .npy, .npz, .json or .csv file, not to the screen."),
    ] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=JSON", help="Give an input's value.")
    ] = None,
    fetch: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Give only this output. In a frozen graph, any tensor."),
    ] = None,
    signature: Annotated[
        str | None, Option(help="By default serving_default, or the only one.")
    ] = None,
    tags: _Tags = None,
    batch_size: Annotated[
        int | None, Option(min=0, help="Rows in each call, or 0 for all at once.")
    ] = None,
    delimiter: Annotated[str, Option(help="Between a CSV file's cells. \\t is a tab.")] = ",",
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a CSV file names its columns.")
    ] = None,
    trusted: _Trusted = False,
    as_json: _AsJson = False,
) -> None:
    """Run a model on inputs from files, and print or write its outputs.

    The exit status is 2 if the model or an input cannot be used.
    """
    from keenflow.cli.models import batches, predictors, results, sources, tables

    with _reporting(as_json, trusted):
        given = list(map(sources.parse, inputs or ()))
        layout = tables.Layout(delimiter.replace("\\t", "\t"), header)
        if output is not None:
            results.check_destination(output, [x.path for x in given])
        predictor = predictors.open_model(model, tags, signature, fetch or ())
        arrays = sources.read_all(predictor, given, values or (), layout)
        outputs = batches.run(predictor.bound(list(arrays)), arrays, batch_size)
        if output is not None:
            results.write(output, outputs)
        typer.echo((results.as_json if as_json else results.as_text)(outputs, output))


@contextlib.contextmanager
def _reporting(as_json: bool, is_trusted: bool) -> Iterator[None]:
    from keenflow.formats.origins import trusted

    try:
        with trusted() if is_trusted else contextlib.nullcontext():
            yield
    except BrokenPipeError:
        raise
    except (OpError, OSError, ValueError, TypeError, NotImplementedError, MemoryError) as error:
        from keenflow.cli.models.description import reason

        if as_json:
            typer.echo(json.dumps({"error": reason(error)}))
        typer.echo(f"keenflow: {reason(error)}", err=True)
        raise typer.Exit(2) from None
