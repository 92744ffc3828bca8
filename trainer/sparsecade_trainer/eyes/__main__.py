"""Rebuild the shipped eye models."""

import tempfile
from pathlib import Path

import click
import numpy as np

from sparsecade.eyes.landmarks import WEIGHTS
from sparsecade.io.files import write_atomically
from sparsecade.model.loading import SHIPPED
from sparsecade_trainer import train
from sparsecade_trainer.eyes.faces import CALTECH, FAIRFACE, TURNED, read_chips, read_clutter
from sparsecade_trainer.eyes.pairs import WINDOW, read_pairs
from sparsecade_trainer.eyes.regression import fit_rounds, relabel


@click.command()
@click.argument("part", type=click.Choice(["landmarks", "cascade"]))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default=SHIPPED, help="The folder to write to."
)
def main(part: str, data: Path, out: Path) -> None:
    """Train the landmark regression or the eye-pair cascade on the data folder, and replace the shipped file.

    \b
    Example:
      python -m sparsecade_trainer.eyes landmarks data
    """
    out.mkdir(parents=True, exist_ok=True)
    caltech, fairface = data / CALTECH, data / FAIRFACE
    if part == "landmarks":
        clutter = read_clutter(data / "backgrounds", 4000, np.random.default_rng(0))
        exact = read_chips([caltech], 32)
        rough = relabel(*read_chips([fairface, data / TURNED], 32), fit_rounds(*exact, clutter, copies=4))
        chips, points = (np.concatenate(parts) for parts in zip(exact, exact, rough, strict=True))
        np.save(out / WEIGHTS.name, fit_rounds(chips, points, clutter, copies=4).astype(np.float16))
    else:
        with tempfile.TemporaryDirectory() as folder:  # takes the report and the checkpoint
            pairs = read_pairs([caltech, fairface], 3000)
            model = train(pairs, out=Path(folder, "eyes.json"), recipe="cascade", window=WINDOW, mirror=True, jobs=1)
        write_atomically(out / "eyes.json", model.encode())


if __name__ == "__main__":
    main()
