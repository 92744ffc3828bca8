"""Rebuild the shipped describer."""

from pathlib import Path

import click
import msgspec
import numpy as np

from sparsecade.eyes.landmarks import shipped_weights
from sparsecade.io.files import write_atomically
from sparsecade.recognition.describer import DEFAULT
from sparsecade_trainer.eyes.faces import CALTECH, FAIRFACE, read_chips, read_clutter
from sparsecade_trainer.eyes.regression import relabel
from sparsecade_trainer.recognition.background import fit_describer
from sparsecade_trainer.recognition.selection import select_groups
from sparsecade_trainer.recognition.variation import varied_people

GROUPS = 64
_CLASSES = 300  # people on whom the groups are selected


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=DEFAULT, help="The file to write.")
def main(data: Path, out: Path) -> None:
    """Select the default groups and learn the background statistics from the data folder's training faces.

    \b
    Example:
      python -m sparsecade_trainer.recognition data
    """
    rng = np.random.default_rng(0)
    clutter = read_clutter(data / "backgrounds", 2000, rng)
    chips, points = relabel(*read_chips([data / CALTECH, data / FAIRFACE], 48), shipped_weights())
    few = rng.permutation(len(chips))[:_CLASSES]
    groups = select_groups(varied_people(chips[few], points[few], clutter, 10, rng), GROUPS)
    describer = fit_describer(varied_people(chips, points, clutter, 4, rng), groups)
    write_atomically(out, msgspec.msgpack.encode(describer))


if __name__ == "__main__":
    main()
