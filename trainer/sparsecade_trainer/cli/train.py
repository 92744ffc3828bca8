"""`sparsecade train`."""

import re
from pathlib import Path
from typing import Any

import click

from sparsecade.model.schema import MAX_MARGIN, MAX_SIDE, MIN_SIDE
from sparsecade_trainer.datasets import Problem
from sparsecade_trainer.request import MAX_EFFORT, MIN_EFFORT
from sparsecade_trainer.training import train


def _window(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,3})\s*[x\u00d7,*]\s*(\d{1,3})\s*", text, re.IGNORECASE)
    if not match or not all(MIN_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise click.BadParameter(f"give a width and height from {MIN_SIDE} to {MAX_SIDE}, such as 24x24")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="MODEL.json", help="The model to write.")
@click.option(
    "--backgrounds", multiple=True, type=click.Path(path_type=Path), help="Photos or video without the object."
)
@click.option(
    "--class", "class_name", multiple=True, metavar="NAME", help="A class to learn; NAME=A,B merges two. Repeatable."
)
@click.option("--mirror", is_flag=True, help="Mirror images count too.  [default: from the data]")
@click.option("--continue", "continued", metavar="NAME|FILE", help="Improve this model, in place of starting afresh.")
@click.option("--add-view", metavar="NAME|FILE", help="Add another pose to this model.")
@click.option(
    "--tilt", type=click.FloatRange(-180, 180), default=0, metavar="DEGREES", help="Turn the examples clockwise."
)
@click.option(
    "--margin",
    type=click.FloatRange(0, MAX_MARGIN),
    default=0,
    metavar="SHARE",
    help="Grow the boxes by this share on each side.",
)
@click.option(
    "--recipe",
    type=click.Choice(["default", "cascade", "paper"]),
    default="default",
    help="A cascade and a verifier; a cascade alone; or the published method.",
)
@click.option(
    "--turn", type=click.FloatRange(0, 180), metavar="DEGREES", help="How far objects lean.  [default: from the data]"
)
@click.option(
    "--min-size",
    type=click.IntRange(1),
    metavar="PIXELS",
    help="The narrowest object to seek.  [default: from the data]",
)
@click.option("--grey", is_flag=True, help="Learn without colour.")
@click.option("--size", type=click.Choice(["small", "large"]), help="Of the second network.  [default: from the data]")
@click.option(
    "--effort", type=click.FloatRange(MIN_EFFORT, MAX_EFFORT), default=1.0, metavar="N", help="Train N times as long."
)
@click.option("--window", callback=_window, metavar="WxH", help="The smallest object.  [default: from the boxes]")
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="The same seed gives the same model."
)
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="Threads.  [default: every core]")
def command(data: tuple[Path, ...], backgrounds: tuple[Path, ...], **options: Any) -> None:
    """Train a detector on labelled photos (COCO, VOC, YOLO, CVAT, Label Studio and others) or on crops.

    A report is written beside the model. After Ctrl-C, the same command goes on from where it stopped.

    \b
    Examples:
      sparsecade train labelled-photos --out part.json
      sparsecade train crops --backgrounds empty-bench.mp4 --out part.json
    """
    problems: list[Problem] = []
    train(data, backgrounds, problems=problems, **options)
    if failed := sum(problem.failed for problem in problems):
        raise click.ClickException(f"the model was trained without {failed} of the inputs, which are named above")
