"""Run the benchmarks one after another, and gather their tables in one Markdown file. Use an idle machine.

python benchmarks/everything.py DATA_FOLDER [TOPIC ...]

A topic is any other script here that takes the data folder. The file and the plot go to out/benchmarks, or to the
folder that SPARSECADE_RESULTS names. Topics that are not run again keep their last tables.
"""

import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import cv2

from common import RESULTS, parser_for, store, stored

FIRST = ["race", "accuracy", "faces", "scaling", "training"]
OPTIONS = {"accuracy": ["--peers"]}
HERE = Path(__file__).parent


def topics() -> list[str]:
    found = {path.stem for path in HERE.glob("*.py") if f"benchmarks/{path.name} DATA" in path.read_text("utf-8")}
    return FIRST + sorted(found - {*FIRST, Path(__file__).stem})


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"^(?:model name|Model)\s*: (.+)", facts, re.MULTILINE)
    vectors = next((name for name in ("avx512bw", "avx2", "asimd") if name in facts), "unknown")
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {vectors} vectors; Python"
        f" {platform.python_version()}, numba {version('numba')}, numpy {version('numpy')}, OpenCV {cv2.__version__}."
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"default: {' '.join(topics())}")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if unknown := set(options.topics) - set(topics()):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    sections, failed = stored("sections"), []
    for topic in options.topics or topics():
        print(f"{topic}...", file=sys.stderr)
        start, extra = time.monotonic(), OPTIONS.get(topic, [])
        run = subprocess.run(
            [sys.executable, HERE / f"{topic}.py", options.data, *extra], stdout=subprocess.PIPE, text=True
        )
        if run.returncode:
            failed.append(topic)
        command = " ".join([f"python benchmarks/{topic}.py DATA", *extra])
        outcome = f"{'FAILED after' if run.returncode else 'took'} {time.monotonic() - start:.0f} s"
        sections[topic] = f"## {topic}\n\n`{command}` {outcome}.\n\n{run.stdout.strip()}\n"
        store("sections", sections)
    page = [f"# Figures\n\n{machine()}\n", *(sections[topic] for topic in topics() if topic in sections)]
    (RESULTS / "figures.md").write_text("\n".join(page), "utf-8")
    print(f"Wrote {RESULTS / 'figures.md'}", file=sys.stderr)
    if {"race", "accuracy"} <= sections.keys() and subprocess.call(
        [sys.executable, HERE / "plot.py", RESULTS / "race.svg"]
    ):
        failed.append("plot")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
