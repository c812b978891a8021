"""`keenflow build-capi`."""

from pathlib import Path
from typing import Annotated

import typer


def build_capi(
    out: Annotated[Path, typer.Argument(help="The folder for lib/ and include/.")],
) -> None:
    """Build libtensorflow.so, with its headers and pkg-config file, on this Python environment."""
    from keenflow.capi.build import BuildError, build

    try:
        typer.echo(build(out))
    except (BuildError, OSError) as failure:
        typer.echo(f"keenflow: {failure}", err=True)
        raise typer.Exit(1) from None
