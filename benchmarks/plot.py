"""Draw speed against recall, from the figures that race.py and accuracy.py stored.

python benchmarks/plot.py docs/race.svg
"""

import argparse
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from accuracy import CORRIDOR, SETS
from common import stored
from peers import FACE_PEERS, LBP

OURS, THEIRS = "#c8401a", "#4a5a6a"
PANELS = {CORRIDOR: "Corridor video", "FDDB 1-2": "News photos (FDDB 1-2)"}


def draw(path: Path) -> None:
    """One panel for the video and one for photos, each with the time for a frame of the video."""
    times, accuracy = stored("race"), stored("accuracy")
    if not times or not times.keys() <= accuracy.keys():
        sys.exit("Run race.py and accuracy.py --peers first.")
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
        for runner in (each for each in times if name in accuracy[each]):
            point, ours = (times[runner], accuracy[runner][name]["at_false"]), runner not in FACE_PEERS
            colour, below = OURS if ours else THEIRS, ours or runner == LBP
            axes.plot(*point, "o", color=colour, markersize=8)
            axes.annotate(
                f"{runner.strip('`')}\n{point[1]:.3f}, {point[0]:.1f} ms",
                point,
                (0, -8 if below else 8),
                textcoords="offset points",
                ha="center",
                va="top" if below else "bottom",
                color=colour,
                fontsize=9,
                fontweight="bold" if ours else "normal",
            )
        axes.set(xscale="log", xlim=(min(times.values()) / 2, max(times.values()) * 2), ylim=(0, 1.17))
        axes.set(title=f"{title}: recall at {SETS[name][1]} false", xlabel="ms for a 640x480 frame, one thread")
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "race", "svg.fonttype": "none"}):
        figure.savefig(path, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", type=Path, help="an .svg or .png file to write")
    draw(parser.parse_args().picture)
