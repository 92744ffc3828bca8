"""`sparsecade enroll`."""

from pathlib import Path

import click

from sparsecade.wording import counted
from sparsecade_trainer.recognition.enrolment import enroll


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--out", metavar="PEOPLE", required=True, type=click.Path(path_type=Path), help="The people file.")
@click.option("--crops", is_flag=True, help="Each picture is one face, already cut out.")
@click.option("--add", is_flag=True, help="Add to a file that holds people who are not in FOLDER.")
@click.option("--replace", is_flag=True, help="Start anew: drop every person and face in the file.")
def command(folder: Path, out: Path, crops: bool, add: bool, replace: bool) -> None:
    """Learn faces from FOLDER, which has one subfolder of photos or clips for each person.

    The subfolder's name is the person's. Five photos or a short clip, taken by the camera that will see them, work
    well. The people file is biometric data: only its owner can read it.

    \b
    Example:
      sparsecade enroll family --out people.bin
    """
    if add and replace:
        raise click.UsageError("--add and --replace exclude each other")
    people, faces, problems = enroll(folder, out, crops=crops, add=add, replace=replace)
    for problem in problems:
        click.echo(str(problem), err=True)
    for name, count in faces.items():
        click.echo(f"{name}: {counted(count, 'face')}")
    click.echo(f"{out} holds {len(people.names)} {'person' if len(people.names) == 1 else 'people'}.")
    if any(problem.failed for problem in problems):
        raise SystemExit(1)
