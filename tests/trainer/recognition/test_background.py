import numpy as np

from sparsecade import EyeFinder
from sparsecade.eyes.face import ALIGNED
from sparsecade_trainer.recognition.background import fit_describer
from sparsecade_trainer.recognition.dictionary import dictionary
from sparsecade_trainer.recognition.selection import select_groups
from sparsecade_trainer.recognition.variation import varied_people
from synthetic_people import BOX, face


def test_the_dictionary_is_over_complete_and_lies_on_the_face():
    groups = dictionary()
    assert len(np.unique(groups, axis=0)) == len(groups) > 200
    assert (groups[:, 1:3].min(), (groups[:, 1:3] + groups[:, 3:]).max()) == (0, ALIGNED)


def test_selection_finds_the_place_where_people_differ():
    rng = np.random.default_rng(0)
    faces = rng.integers(256, size=(6, 8, ALIGNED, ALIGNED), dtype=np.uint8)
    faces[:, :, 40:60, 4:24] = rng.integers(256, size=(6, 1, 20, 20))
    faces[..., 32:] = faces[..., 31::-1]
    _, x, y, width, height = select_groups(faces, 3).T
    assert len(x) == 3
    assert (abs(x + width / 2 - 14) < 10).all()
    assert (abs(y + height / 2 - 50) < 10).all()


def test_statistics_from_single_pictures_tell_new_people_apart():
    finder, rng = EyeFinder.load(), np.random.default_rng(0)
    located = [finder.locate(face(person), BOX) for person in range(10, 90)]
    chips, points = np.array([each.chip.grey for each in located]), np.array([each.points for each in located])
    background = varied_people(chips, points, rng.integers(256, size=(3, 96, 96), dtype=np.uint8), 6, rng)
    groups = np.array([(3, x, y, 16, 16) for x in (16, 32) for y in (16, 32)])
    describe = fit_describer(background, groups, dimensions=60).describe
    first, second = (np.array([describe(finder.align(face(n, shot), BOX)) for n in range(10)]) for shot in (0, 1))
    assert (first @ second.T).argmax(axis=1).tolist() == list(range(10))
