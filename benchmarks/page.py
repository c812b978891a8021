"""Writes the results of a full run as a page of the docs."""

import platform
from importlib import metadata
from pathlib import Path

from benchmarks import agreement, chart, footprint, large_ops, machine, tables, worker
from benchmarks.engines import KEENFLOW
from benchmarks.rows import MAIN_ROWS, OTHER_SIZE_ROWS

TEMPLATE = Path(__file__).with_name("page_template.md")


def write(folder, results, large, startups, growth, real_models, versions, rounds):
    folder.mkdir(exist_ok=True)
    chart.draw(results, folder / "performance.svg")
    text = TEMPLATE.read_text(encoding="utf-8").format(
        met=sum(result.speedup >= result.row.target for result in results),
        rows=len(results),
        main_targets=tables.targets([r for r in results if r.row in MAIN_ROWS]),
        other_targets=tables.targets([r for r in results if r.row in OTHER_SIZE_ROWS]),
        large_targets=tables.targets(large),
        large_ops=large_ops,
        times_per_call=tables.times_per_call(results),
        first_calls=tables.first_calls(results),
        startup=tables.startup(startups),
        memory_growth=tables.memory_growth(growth),
        real_models=real_models or "The models were absent in this run.",
        long_run_widths="-".join(map(str, footprint.LONG_RUN.widths)),
        largest_difference=max(result.largest_difference for result in (*results, *large)),
        batch_milliseconds=1000 * worker.BATCH_SECONDS,
        rounds=rounds,
        hardware=machine.describe(),
        versions=_versions(versions),
        agreement=agreement,
        footprint=footprint,
        worker=worker,
    )
    (folder / "performance.md").write_text(text, encoding="utf-8")


def _versions(frameworks):
    # keenflow's libraries are in its own environment, not in the one that writes this page.
    site_packages = [str(path) for path in KEENFLOW.python.parents[1].glob("lib/*/site-packages")]
    libraries = {
        name: next(iter(metadata.distributions(name=name, path=site_packages))).version
        for name in ("numpy", "llvmlite")
    }
    versions = {"Python": platform.python_version()} | frameworks | libraries
    return ", ".join(f"{name} {version}" for name, version in versions.items())
