import pytest

from labelled_sets import badge, clutter, coco_text, save, write, write_scenes
from sparsecade.errors import InputError, OptionError
from sparsecade_trainer.datasets import read_dataset
from sparsecade_trainer.datasets.classes import require_one_class


def parts(folder, names=("washer", "Nut", "bolt")):
    save(folder / "a.png", clutter(0))
    boxes = [(10 * index, 0, 9, 9, index) for index in range(len(names))]
    write(folder / "a.json", coco_text({"a.png": boxes}, classes=(*names, "unused")))
    return folder


def names_of(dataset):
    return [label.name for picture in dataset.pictures for label in picture.labels]


@pytest.mark.parametrize(
    ("choices", "classes", "names"),
    [
        ((), ("bolt", "Nut", "washer"), ["washer", "Nut", "bolt"]),
        (["NUT"], ("Nut",), ["Nut"]),
        (["washer", "bolt", "bolt"], ("washer", "bolt"), ["washer", "bolt"]),
        (["part = nut, Bolt", "washer"], ("part", "washer"), ["washer", "part", "part"]),
        (["part=nut", "part=bolt"], ("part",), ["part", "part"]),
    ],
)
def test_classes_are_kept_chosen_and_merged(tmp_path, choices, classes, names):
    dataset = read_dataset([parts(tmp_path)], choices)
    assert (dataset.classes, names_of(dataset)) == (classes, names)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [(["screw"], r"no class 'screw'.*'Nut' \(1\)"), (["a=nut", "b=nut"], "two classes"), (["a="], "NAME=A,B")],
)
def test_a_wrong_choice_is_explained(tmp_path, choices, cause):
    with pytest.raises((InputError, OptionError), match=cause):
        read_dataset([parts(tmp_path)], choices)


def test_case_parts_only_single_letters_and_a_name_may_hold_signs(tmp_path):
    folder = parts(tmp_path, ("a", "A", "nut", "Nut.", " nut\n", "x=1,2", "10", "9"))
    assert read_dataset([folder]).classes == ("9", "10", "A", "a", "nut", "x=1,2")
    assert names_of(read_dataset([folder], ["A", "x=1,2"])) == ["A", "x=1,2"]


def test_one_class_can_be_required(tmp_path):
    require_one_class(read_dataset([parts(tmp_path)], ["part=nut,bolt"]).pictures)
    with pytest.raises(InputError, match=r"Pick one with --class NAME: 'washer' \(1\), 'Nut' \(1\)"):
        require_one_class(read_dataset([tmp_path]).pictures)


def test_crops_are_one_class_unless_subfolders_are_chosen(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}{name}/1.png", badge(30))
    assert names_of(read_dataset([tmp_path])) == ["object"] * 3
    assert names_of(read_dataset([tmp_path / "aa"], ["badge"])) == ["badge"]
    assert names_of(read_dataset([tmp_path], ["aa", "other=cc"])) == ["aa", "other"]
    assert names_of(read_dataset([tmp_path / "aa", tmp_path / "bb"], ["aa", "bb"])) == ["aa", "bb"]


@pytest.mark.parametrize("form", ["yolo", "info"])
def test_boxes_without_a_name_join_the_only_class_and_never_one_of_several(tmp_path, form):
    write_scenes(tmp_path / "plain", 1, form)
    inputs = [tmp_path / "plain", parts(tmp_path / "parts")]
    assert names_of(read_dataset(inputs, ["bolt"])) == ["bolt"] * 3
    assert names_of(read_dataset(inputs[:1], ["badge"])) == ["badge"] * 2
    with pytest.raises(InputError, match="has no class name"):
        read_dataset(inputs)
