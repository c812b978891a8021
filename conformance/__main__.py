"""The command behind `make conformance`."""

import importlib.util
from typing import Annotated

import typer

from conformance.running import Outcome, run
from conformance.suites import SUITES, Suite

_NAMES = [suite.name for suite in SUITES]


def main(
    only: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_NAMES)}.")] = None,
    extra: Annotated[bool, typer.Option("--extra", help="Also Sonnet's other folders.")] = False,
    tensorflow: Annotated[
        bool, typer.Option("--tensorflow", help="Also run each suite on TensorFlow, and compare.")
    ] = False,
) -> None:
    """Run other libraries' tests on keenflow. The status is 1 if too few of them pass."""
    if unknown := set(only or ()) - set(_NAMES):
        raise typer.BadParameter(f"{sorted(unknown)} is not among {_NAMES}")
    if importlib.util.find_spec("tensorflow") is not None:
        raise typer.BadParameter("this environment has TensorFlow; use `make conformance`")
    chosen = [x for x in SUITES if (x.name in only if only else extra or not x.extra)]
    short = [suite.name for suite in chosen if not _passes_enough(suite, tensorflow)]
    if short:
        typer.echo(f"Too few tests passed: {', '.join(short)}", err=True)
        raise typer.Exit(1)


def _passes_enough(suite: Suite, compare: bool) -> bool:
    ours = run(suite, "keenflow")
    typer.echo(f"{suite.name} on keenflow: {_summary(ours)}; {suite.least} must pass")
    shared: set[str] = set()
    if compare:
        theirs = run(suite, "tensorflow")
        typer.echo(f"{suite.name} on TensorFlow: {_summary(theirs)}")
        shared = theirs.failed
        for name in sorted(ours.skipped & theirs.passed):
            typer.echo(f"  skipped, but passes on TensorFlow: {name}")
    for name in sorted(ours.failed):
        typer.echo(f"  fails{' on both' if name in shared else ''}: {name}")
    if ours.failed:
        typer.echo(f"  See {ours.log}")
    return len(ours.passed) >= suite.least


def _summary(outcome: Outcome) -> str:
    passed, failed, skipped = map(len, outcome[:3])
    return f"{passed} passed, {failed} failed, {skipped} skipped in {outcome.seconds:.1f} s"


if __name__ == "__main__":
    typer.run(main)
