"""Train a detector for four kinds of road sign, export it and run it. Then find a face with the shipped model.

python examples/demo.py [FOLDER]

The steps are ordinary `sparsecade` commands, printed as they run. Everything is written to FOLDER, `out` by default.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from matplotlib import cbook

from road_signs import write_scenes


def sparsecade(*arguments: object) -> None:
    """Show a command, and run it."""
    words = [str(argument) for argument in arguments]
    print(f"\n$ sparsecade {shlex.join(words)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "sparsecade", *words]):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("out"))
    out = parser.parse_args().folder
    model, found = out / "signs.json", out / "found"

    print(f"Drawing pictures of road signs in {out / 'signs'}. The first run also waits for kernels to compile.")
    labels = write_scenes(out / "signs/train", count=100, seed=0)
    unseen = write_scenes(out / "signs/test", count=30, seed=1)
    sparsecade("train", labels, "--out", model, "--effort", 0.1)  # drawn signs need only a short run
    sparsecade("eval", unseen, "--model", model)
    sparsecade("export", model, "--out", out / "signs.onnx")
    sparsecade("detect", *sorted(unseen.parent.glob("*.jpg"))[:3], "--model", model, "--draw", found)

    portrait = shutil.copyfile(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), out / "portrait.jpg")
    sparsecade("detect", portrait, "--draw", found)
    print(f"\nThe pictures with boxes are in {found}. The training report is {model.with_suffix('.html')}.")


if __name__ == "__main__":
    main()
