import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from sparsecade import InputError, Recogniser
from sparsecade.cli import main
from sparsecade.recognition import People, read_people, update_people, write_people
from sparsecade.recognition.describer import Describer
from sparsecade.recognition.lbp import BINS
from sparsecade.recognition.people import MAX_FACES
from synthetic_people import BOX, face

STORED = Path(__file__).parents[2] / "fixtures/v1/people.bin"
ODD = 'Zoë "Z" <b>/#+'


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 6))


@pytest.fixture(scope="module")
def people():
    projection = np.random.default_rng(0).normal(size=(6, BINS))
    describer = Describer.of(np.array([(2, 8, 8, 40, 40)]), np.zeros(BINS), projection, 0.3)
    return People.empty(describer).adding({"ann": rows(3), ODD: rows(1, 1)})


@pytest.fixture
def path(people, tmp_path):
    write_people(tmp_path / "people.bin", people)
    return tmp_path / "people.bin"


def test_a_file_is_private_and_reads_back_the_same(people, path):
    assert path.stat().st_mode & 0o777 == 0o600
    assert read_people(path) == people


def test_a_stored_file_of_version_1_names_its_people_with_its_own_groups():
    recogniser = Recogniser.load(STORED)
    assert recogniser.describer.groups != People.empty().describer.groups
    assert [recogniser.identify(face(person, 9), BOX).name for person in range(4)] == ["ann", "bob", ODD, None]


def test_a_file_stays_of_version_1_unless_its_describer_is_newer(path):
    write_people(path, read_people(STORED))
    assert path.read_bytes() == STORED.read_bytes()
    write_people(path, People.empty())
    assert (read_people(path).version, read_people(path).describer) == (2, People.empty().describer)


@pytest.mark.parametrize("typed", ["ann", "Ann", " ANN "])
def test_a_known_name_gains_only_new_faces(people, typed):
    more = people.adding({typed: rows(5)})
    assert more.names == people.names
    assert len(more.descriptors(more.people[0])) == 5


def test_a_persons_faces_are_bounded(people):
    more = people.adding({"ann": rows(500, 2)})
    assert len(more.descriptors(more.people[0])) == MAX_FACES


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "\udcff", "x" * 256])
def test_a_name_that_cannot_be_shown_is_refused(people, name):
    with pytest.raises(InputError, match="not a usable name"):
        people.adding({name: rows(1)})


def test_removal_leaves_no_trace_even_through_a_link(people, path):
    link = path.with_name("link")
    link.symlink_to(path)
    result = CliRunner().invoke(main, ["people", str(link), "--remove", ODD.replace("ë", "e\u0308"), "--json"])
    assert json.loads(result.stdout) == {"name": "ann", "faces": 3}
    assert path.read_bytes() == msgspec.msgpack.encode(People.empty(people.describer).adding({"ann": rows(3)}))


def test_removal_also_deletes_the_copy_that_a_killed_write_left(path):
    dying = "import os, sys, sparsecade.recognition as r; os.fsync = lambda _: os._exit(9); p = sys.argv[1]\n"
    subprocess.run([sys.executable, "-c", f"{dying}r.write_people(p, r.read_people(p))", path], check=False)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [path.read_bytes()] * 2
    (other := path.with_name(".0123456789abcdef.part")).write_bytes(b"a snapshot that is being written")
    assert CliRunner().invoke(main, ["people", str(path), "--remove", "ann"]).exit_code == 0
    assert set(path.parent.iterdir()) == {path, other}


def test_changes_made_at_once_all_last(people, path):
    names = [f"guest {number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: update_people(path, lambda: read_people(path).adding({name: rows(1)})), names))
    assert sorted(read_people(path).names) == sorted(people.names + names)


def test_removing_an_unknown_name_changes_nothing(people, path):
    result = CliRunner().invoke(main, ["people", str(path), "--remove", "ann", "--remove", "eve"])
    assert (result.exit_code, result.stderr) == (1, "Error: nobody named 'eve' is enrolled\n")
    assert CliRunner().invoke(main, ["people", str(path)]).stdout == f"ann: 3 faces\n{ODD}: 1 face\n"


def test_a_file_with_nobody_left_names_nobody(people, path):
    write_people(path, people.without(people.names))
    assert Recogniser.load(path, 0).identify(face(0), BOX) == (None, None, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(version=3), "upgrade sparsecade"),
        (lambda file: file.update(format="other"), "not a people file"),
        (lambda file: file["describer"].update(groups=[[1, 60, 0, 8, 8]]), "a group leaves the face"),
        (lambda file: file["describer"].update(projection=b"1"), "disagree in size"),
        (lambda file: file["describer"].update(scales=[np.nan] * 6), "scales"),
        (lambda file: file["describer"].update(band=[0, 4]), "band"),
        (lambda file: file["describer"].update(band=[1, 4]), "`mean` disagree"),
        (lambda file: file["people"][0].update(descriptors=b"1234567"), "whole descriptors"),
        (lambda file: file["people"][1].update(name="ANN"), "the same name"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(path, change, message):
    content = msgspec.msgpack.decode(path.read_bytes())
    change(content)
    path.write_bytes(msgspec.msgpack.encode(content))
    with pytest.raises(InputError, match=message):
        read_people(path)


@pytest.mark.parametrize(
    "data",
    [b"", b"{}", pickle.dumps({}), b"\x81\xa1x" + b"\x91" * 100_000, b"\xdf\xff\xff\xff\xff"],
    ids=["empty", "json", "pickle", "deep", "endless"],
)
def test_other_files_are_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(InputError, match="not a people file"):
        read_people(path)


@given(st.lists(st.tuples(st.integers(0, 650), st.binary(max_size=2)), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_works(people, tmp_path_factory, damage):
    data = bytearray(msgspec.msgpack.encode(people))
    for place, replacement in damage:
        data[place : place + 1] = replacement
    path = tmp_path_factory.getbasetemp() / "damaged.bin"
    path.write_bytes(data)
    try:
        assert 0 <= Recogniser.load(path).identify(face(0), BOX).score <= 1
    except InputError as error:
        assert str(error).startswith(str(path))
