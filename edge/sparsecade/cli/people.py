"""`sparsecade people`."""

import json
from pathlib import Path

import click

from sparsecade.recognition import read_people, update_people
from sparsecade.wording import counted


@click.command()
@click.argument("path", metavar="PEOPLE", type=click.Path(path_type=Path))
@click.option("--remove", "leaving", metavar="NAME", multiple=True, help="Delete this person's data. May be repeated.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each person.")
def command(path: Path, leaving: tuple[str, ...], as_json: bool) -> None:
    """List the people in a file that `sparsecade enroll` made, or remove some.

    \b
    Examples:
      sparsecade people people.bin
      sparsecade people people.bin --remove alice
    """
    people = read_people(path)
    if leaving:
        people = update_people(path, lambda: read_people(path).without(leaving))
        click.echo(f"Removed {', '.join(leaving)}.", err=True)
    for person in people.people:
        faces = len(people.descriptors(person))
        line = f"{person.name}: {counted(faces, 'face')}"
        click.echo(json.dumps({"name": person.name, "faces": faces}) if as_json else line)
    if not people.people:
        click.echo("Nobody is enrolled.", err=True)
