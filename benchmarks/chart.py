"""Draws keenflow's speed, relative to the fastest peer, for every row."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

MET_COLOUR = "#2b7bba"
MISSED_COLOUR = "#e08a2e"


def draw(results, path):
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    positions = range(len(results))
    speedups = [result.speedup for result in results]
    targets = [result.row.target for result in results]
    met = [speedup >= target for speedup, target in zip(speedups, targets, strict=True)]

    axes.barh(positions, speedups, 0.7, color=[MET_COLOUR if ok else MISSED_COLOUR for ok in met])
    marks = axes.scatter(targets, positions, s=170, c="black", marker="|", label="target", zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8, linestyle=":")
    for position, result in enumerate(results):
        axes.annotate(
            f"{result.speedup:.2f}× {result.fastest_peer.title}",
            (max(result.speedup, result.row.target), position),
            xytext=(5, 0),
            textcoords="offset points",
            verticalalignment="center",
            fontsize=8,
        )

    axes.set_yticks(positions, [result.row.title for result in results], fontsize=9)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xlim(0, 1.3 * max(speedups + targets))
    axes.set_xlabel("keenflow's speed, in multiples of the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=MET_COLOUR, label="met"), Patch(color=MISSED_COLOUR, label="missed"), marks]
    figure.legend(handles=keys, loc="outside upper right", ncols=3, frameon=False)

    # Text kept as text, fixed ids and no date make the file small and its diffs readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "keenflow"}):
        figure.savefig(path, metadata={"Date": None})
