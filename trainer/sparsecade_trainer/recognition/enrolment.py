"""Enrolment: from a folder with one subfolder for each person to a people file."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from sparsecade.errors import InputError, SparsecadeError
from sparsecade.io.folders import is_image, is_video, walk
from sparsecade.recognition.describer import Describer
from sparsecade.recognition.people import MAX_FACES, People, as_stored, clean_name, name_key, read_people, update_people
from sparsecade.recognition.products import unit
from sparsecade.wording import counted
from sparsecade_trainer.datasets import Problem
from sparsecade_trainer.recognition.pictures import faces_to_enrol

_ALIKE = 0.3  # above the describer's halfway, since a mean is more like another mean than single faces are
_FAR_SIDE = 26  # the pixels across an aligned face that the camera gives of someone far away
_LAYOUT = "one subfolder for each person, such as alice/1.jpg"


class Enrolment(NamedTuple):
    people: People  # all that the file now holds
    faces: dict[str, int]  # found in this folder, by name
    problems: list[Problem]


def enroll(
    folder: str | Path, out: str | Path, *, crops: bool = False, add: bool = False, replace: bool = False
) -> Enrolment:
    """Enrol each subfolder's person from their photos and clips, and write the people file `out`.

    With `crops`, each picture is one face. Only `replace` drops what `out` holds already. Without it or `add`,
    everyone in `out` must be in the folder too.
    """
    folder, out = Path(folder), Path(out)
    problems: list[Problem] = []
    files = _files_by_name(folder, problems)
    people = _starting_point(out, list(files), add, replace)
    found = {}
    with tqdm(desc="enrolling", total=sum(map(len, files.values())), unit="file", disable=None, leave=False) as bar:
        for name, paths in files.items():
            faces = []
            for path in paths:
                faces += _faces_in(path, crops, problems)
                bar.update()
            if faces:
                found[name] = describe_near_and_far(people.describer, faces)
            else:
                problems.append(Problem(f"{name}: not enrolled, since no picture gave a face"))
    if not found:
        raise InputError(f"{folder}: nobody was enrolled. The first problem: {problems[0]}")

    def with_new_faces() -> People:
        latest = _starting_point(out, list(found), add, replace)  # what was added or removed meanwhile must stay so
        if latest.describer != people.describer:
            raise InputError(f"{out}: replaced by another program meanwhile. Enrol again")
        problems.extend(_notes_on_earlier_faces(latest, found, add))
        return latest.adding(found)

    people = update_people(out, with_new_faces)
    for first, second in look_alikes(people, list(found)):
        problems.append(Problem(f"{first} and {second} look alike: check their pictures, and add more", failed=False))
    return Enrolment(people, {name: len(rows) for name, rows in found.items()}, problems)


def describe_near_and_far(describer: Describer, faces: Sequence[np.ndarray]) -> np.ndarray:
    """For each aligned face, its descriptor, blended two to one with that of a low-resolution copy.

    People are enrolled close up and met at any distance. A describer of version 1 has its threshold set for the
    plain descriptors, and gets those.
    """
    near = np.array([describer.describe(face) for face in faces])
    if describer.band is None:
        return near
    small = (cv2.resize(face, (_FAR_SIDE, _FAR_SIDE), interpolation=cv2.INTER_AREA) for face in faces)
    far = (cv2.resize(cv2.GaussianBlur(face, (0, 0), 0.5), faces[0].shape) for face in small)
    return unit(2 * near + [describer.describe(face) for face in far])


def look_alikes(people: People, names: list[str]) -> list[tuple[str, str]]:
    """Each of `names` with the person most like them, where the two are easily confused."""
    means = unit(np.array([people.descriptors(person).mean(axis=0) for person in people.people]))
    places = {name_key(name): index for index, name in enumerate(people.names)}
    pairs = set()
    for index in (places[name_key(name)] for name in names):
        similarities = means @ means[index]
        similarities[index] = -1
        if similarities.max() >= people.describer.halfway + _ALIKE:
            pairs.add(tuple(sorted((index, int(similarities.argmax())))))
    return [(people.people[first].name, people.people[second].name) for first, second in sorted(pairs)]


def _files_by_name(folder: Path, problems: list[Problem]) -> dict[str, list[Path]]:
    by_subfolder: dict[str, list[Path]] = defaultdict(list)
    for path in walk(folder):
        if path.parent != folder:
            by_subfolder[path.relative_to(folder).parts[0]].append(path)
        elif is_image(path) or is_video(path):
            problems.append(Problem(f"{path}: skipped: it is in nobody's subfolder", failed=False))
    by_subfolder |= {path.name: [] for path in folder.glob("[!.]*") if path.is_dir() and not any(path.glob("*"))}
    files: dict[str, list[Path]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for subfolder, paths in by_subfolder.items():
        try:
            name = spellings.setdefault(name_key(subfolder), clean_name(subfolder))
        except InputError as error:
            problems.append(Problem(f"{folder}: {error}"))
            continue
        files[name] += [path for path in paths if is_image(path) or is_video(path)]
    if not any(files.values()):
        if refused := [problem for problem in problems if problem.failed]:
            raise InputError(str(refused[0]))
        raise InputError(f"{folder}: no pictures to enrol. It needs {_LAYOUT}")
    return files


def _starting_point(out: Path, names: list[str], add: bool, replace: bool) -> People:
    """What the new faces are added to; InputError if writing `out` would lose anything unasked."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder. Name a file, such as {out / 'people.bin'}")
    if replace or not out.exists() or out.stat().st_size == 0:
        return People.empty()
    earlier = read_people(out)
    if add:
        return earlier
    staying = set(map(name_key, names))
    if lost := [name for name in earlier.names if name_key(name) not in staying]:
        others = f" and {len(lost) - 1} more" if lost[1:] else ""
        raise InputError(f"{out}: {lost[0]}{others} would be lost. Use --add to keep them, or --replace to start anew")
    return earlier


def _notes_on_earlier_faces(earlier: People, found: dict[str, np.ndarray], add: bool) -> list[Problem]:
    """Say whose faces pass the limit and, unless `add` asked for that, who keeps faces that the folder lacks."""
    notes = []
    for name, descriptors in found.items():
        new = set(as_stored(descriptors))
        kept = set(earlier.faces_of(name)) - new
        if len(kept) + len(new) > MAX_FACES:
            notes.append(f"{name}: has more than the limit of {MAX_FACES} faces, so an even choice of them is kept")
        elif kept and not add:
            notes.append(f"{name}: also keeps {counted(len(kept), 'earlier face')}. To start anew, use --replace")
    return [Problem(note, failed=False) for note in notes]


def _faces_in(path: Path, crops: bool, problems: list[Problem]) -> list[np.ndarray]:
    try:
        faces, note = faces_to_enrol(path, crops=crops)
    except SparsecadeError as error:
        problems.append(Problem(str(error)))
        return []
    if note:
        problems.append(Problem(f"{path}: {note}", failed=False))
    return faces
