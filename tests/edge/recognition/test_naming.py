from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sparsecade import Detection, EyeFinder, InputError, Recogniser
from sparsecade.recognition import People, TrackNamer
from sparsecade.recognition.products import unit
from sparsecade.recognition.templates import fit_templates
from sparsecade.recognition.tracks import MAX_TRACKS, MEMORY, PATIENCE
from synthetic_people import BOX, enrolled, face

NAMES = {"ann": 0, "bob": 1, "cy": 2}
BLANK = np.full((160, 160), 90, np.uint8)


@pytest.fixture(scope="module")
def people():
    return enrolled(NAMES)


@pytest.fixture(scope="module")
def recogniser(people):
    return Recogniser(people)


def show(namer, person, frames, track=1):
    """The names that a track gets, frame by frame, and those that are announced."""
    names, announced = [], []
    for shot in range(10, 10 + frames):
        names.append(namer.update(face(person, shot), [Detection(BOX, 0.9, track)])[0].name)
        announced += [found.name for found in namer.identified]
    return names, announced


def test_people_are_named_and_strangers_are_not(recogniser):
    names = [recogniser.annotate(face(person, 9), [Detection(BOX, 0.9)])[0].name for person in range(20)]
    assert names == [*NAMES, *[None] * 17]


@pytest.mark.parametrize("gain", [np.interp(range(160), (42, 118), (0.15, 1.2)), 0.2], ids=["from the side", "dim"])
def test_people_enrolled_in_even_light_are_named_in_other_light(recogniser, gain):
    rng = np.random.default_rng(0)
    relit = [np.clip(face(person, 9) * gain + rng.normal(0, 1, (160, 160)), 0, 255) for person in range(10)]
    assert [recogniser.identify(each.astype(np.uint8), BOX).name for each in relit] == [*NAMES, *[None] * 7]


def test_side_light_at_enrolment_does_not_name_the_strangers_who_come_in_it():
    gain, finder, empty = np.interp(range(160), (70, 90), (0.2, 1.1)), EyeFinder.load(), People.empty()

    def lit(person, shot):
        return np.minimum(face(person, shot) * gain, 255).astype(np.uint8)

    faces = {name: [finder.align(lit(n, shot), BOX) for shot in range(4)] for name, n in NAMES.items()}
    recogniser = Recogniser(
        empty.adding({name: np.array([*map(empty.describer.describe, faces[name])]) for name in NAMES})
    )
    assert [recogniser.identify(lit(person, 9), BOX).name for person in range(20)] == [*NAMES, *[None] * 17]


def test_a_crop_needs_no_box(recogniser):
    assert recogniser.identify(face(1, 9)[15:140, 30:130]).name == "bob"


def test_a_household_of_one():
    recogniser = Recogniser(enrolled({"ann": 0}))
    assert recogniser.identify(face(0, 9), BOX).name == "ann"
    assert recogniser.identify(BLANK, BOX) == (None, None, 0)


def test_threshold_0_always_names_and_1_never_does(people):
    assert Recogniser(people, 0).identify(face(30), BOX).name in NAMES
    assert Recogniser(people, 0).identify(BLANK).name in NAMES
    assert Recogniser(people, 1).identify(face(0), BOX)[:2] == (None, "ann")


@pytest.mark.parametrize("threshold", [-0.1, 50, np.nan])
def test_a_threshold_outside_0_to_1_is_refused(people, threshold):
    with pytest.raises(InputError, match="must lie in 0 to 1"):
        Recogniser(people, threshold)


def test_threads_agree(recogniser):
    faces = [face(person) for person in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recogniser.identify, faces, [BOX] * 16)) == [recogniser.identify(f, BOX) for f in faces]


@pytest.mark.parametrize("count", [2, 3, 30])
def test_what_the_enrolled_share_does_not_make_a_stranger_similar(count):
    rng = np.random.default_rng(count)
    camera = rng.normal(size=384)
    faces = unit(camera + rng.normal(size=(count + 100, 1, 384)) + 0.5 * rng.normal(size=(count + 100, 5, 384)))
    templates = fit_templates(faces[:count, :4], 384)
    assert abs(np.mean([templates.similarities(stranger) for stranger in faces[count:, 4]])) < 0.05
    assert templates.similarities(faces[0, 4])[0] > 0.35


def test_a_track_becomes_known_once(recogniser):
    namer = TrackNamer(recogniser)
    assert namer.state(1) == "undetermined"
    names, announced = show(namer, 1, 6)
    assert (names[-3:], announced, namer.state(1)) == (["bob"] * 3, ["bob"], "known")
    assert namer.update(BLANK, [Detection(BOX, 0.9, 1)])[0].name == "bob"
    namer.forget(1)
    assert namer.state(1) == "undetermined"


def test_a_strangers_track_is_undetermined_and_then_unknown(recogniser):
    namer = TrackNamer(recogniser)
    assert show(namer, 7, PATIENCE - 1) == ([None] * (PATIENCE - 1), [])
    assert namer.state(1) == "undetermined"
    show(namer, 7, 1)
    assert namer.state(1) == "unknown"


def test_a_modest_match_needs_several_faces(people, recogniser):
    scores = [recogniser.identify(face(0, shot), BOX).score for shot in range(10, 30)]
    threshold = 1 - 2 * (1 - float(np.median(scores)))
    names, announced = show(TrackNamer(Recogniser(people, threshold)), 0, 20)
    assert (names[0], names[-1], announced) == (None, "ann", ["ann"])


@pytest.mark.parametrize(("person", "name"), [(7, None), (2, "cy")])
def test_a_track_that_passes_to_someone_else_loses_its_name(recogniser, person, name):
    namer = TrackNamer(recogniser)
    show(namer, 0, MEMORY)
    assert show(namer, person, 2 * MEMORY)[0][-1] == name


def test_a_removed_person_loses_their_name_at_once(people, recogniser):
    namer = TrackNamer(recogniser)
    show(namer, 0, 3, track=1)
    show(namer, 2, 3, track=2)
    namer.replace(Recogniser(people.without(["ann"])))
    assert show(namer, 0, 3, track=1) == ([None] * 3, [])
    assert show(namer, 2, 3, track=2) == (["cy"] * 3, [])


def test_tracks_that_nobody_forgets_are_bounded(recogniser):
    namer = TrackNamer(recogniser)
    show(namer, 0, 3, track=0)
    namer.update(BLANK, [Detection((0, 0, 30, 30), 0.9, track) for track in range(1, MAX_TRACKS + 1)])
    assert namer.state(0) == "undetermined"


@pytest.mark.parametrize("box", [(47, 40, 66, 80), (40, 45, 80, 70)], ids=["tall", "wide"])
def test_a_box_that_is_not_square_gives_the_same_eyes_and_names(recogniser, box):
    assert [recogniser.identify(face(person, 9), box).name for person in range(6)] == [*NAMES, *[None] * 3]
    eyes, in_a_square = (recogniser.finder.find(face(0, 9), each) for each in (box, BOX))
    assert np.abs(np.subtract(eyes, in_a_square)).max() < 1
