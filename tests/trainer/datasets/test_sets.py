"""Sets stay apart, splits stay apart, and a fault costs no more than it must."""

import json

import pytest

from labelled_sets import (
    HEIGHT,
    WIDTH,
    badge,
    badge_model,
    clutter,
    coco_text,
    csv_text,
    label_studio_text,
    save,
    scene,
    voc_text,
    write,
    write_labels,
    write_scenes,
    yolo_text,
)
from sparsecade import Detector
from sparsecade.errors import InputError
from sparsecade.labelling import FrameCollector
from sparsecade_trainer.datasets import read_backgrounds, read_dataset
from sparsecade_trainer.evaluation import evaluate

BOX, SIZE = (5, 5, 30, 30), (WIDTH, HEIGHT)


def splits(*paths, **options):
    """Each picture's split, by the left edge of its first box."""
    return {round(p.labels[0].box[0]): p.split for p in read_dataset(paths, **options).pictures if p.labels}


def failures(dataset):
    return [problem.text for problem in dataset.problems if problem.failed]


def write_yolo(folder, x, name="1", layout="{kind}"):
    save(folder / layout.format(kind="images") / f"{name}.png", clutter(x))
    write(folder / layout.format(kind="labels") / f"{name}.txt", yolo_text([(x, 0, 30, 30)]))


@pytest.mark.parametrize("layout", ["{split}/{{kind}}", "{{kind}}/{split}", "{split}2017", "obj_{split}_data"])
def test_splits_keep_their_own_pictures_and_the_test_split_is_not_trained_on(tmp_path, layout):
    for x, split in enumerate(["train", "val", "Test"]):
        write_yolo(tmp_path, x, layout=layout.format(split=split))
    assert splits(tmp_path) == {0: "train", 1: "valid", 2: "test"}
    write(tmp_path / layout.format(split="Test").format(kind="labels") / "1.txt", "0 .1 .1 .1 .1\n0 x")
    dataset = read_dataset([tmp_path], for_training=True)
    assert (len(dataset.pictures), failures(dataset), len(read_backgrounds([tmp_path], dataset).pictures)) == (2, [], 0)
    (tmp_path / layout.format(split="val").format(kind="images") / "1.png").unlink()
    assert splits(tmp_path, for_training=True) == {0: "train"}


def test_splits_given_one_by_one(tmp_path):
    for x, split in enumerate(["train", "valid", "test"]):
        write_yolo(tmp_path / split, x)
    assert splits(*sorted(tmp_path.iterdir()), for_training=True) == {0: "train", 1: "valid"}
    assert splits(tmp_path / "valid", for_training=True) == {1: None}
    assert splits(tmp_path / "test/images", for_training=True) == {2: None}


@pytest.mark.parametrize(
    "lists",
    [
        {"ImageSets/Main/trainval.txt": "0\n1\n", "ImageSets/Main/val.txt": "1", "ImageSets/Main/test.txt": "2\r\n"},
        {"train.txt": "data/images/0.png", "valid.txt": "C:\\set\\images\\1.PNG", "test.txt": "./images/2.png\n"},
        {"data.yaml": "names: [a]\ntrain: a.txt\nval: [images/1.png]\ntest: c.txt", "a.txt": "0.png", "c.txt": "2.png"},
        {
            f"{name}_labels.csv": csv_text({f"{x}.png": [(x, 0, 30, 30)]}, SIZE)
            for x, name in enumerate(["train", "val", "test"])
        },
    ],
)
def test_listed_splits_count_however_the_set_is_given(tmp_path, lists):
    for x in range(3):
        write_yolo(tmp_path, x, name=x)
    for name, text in lists.items():
        write(tmp_path / name, text)
    for path in tmp_path, tmp_path / "images":
        assert splits(path, for_training=True) == {0: "train", 1: "valid"}


def test_a_list_reaches_deep_folders_and_no_namesakes(tmp_path):
    write_yolo(tmp_path / "set/day/cam", 0)
    write_yolo(tmp_path / "other", 1, layout=".")
    write(tmp_path / "test.txt", "set/day/cam/images/1.png\n")
    assert (splits(tmp_path), splits(tmp_path / "other")) == ({0: "test", 1: None}, {1: None})


def test_eval_takes_the_test_split_and_else_the_valid_one(tmp_path):
    for count, split in enumerate(["test", "valid", "train"], 1):
        write_scenes(tmp_path / split, count)
    (tmp_path / "train/images/0.png").unlink()
    for count, split in enumerate(["test", "valid"], 1):
        figures, problems = evaluate(Detector(badge_model()), tmp_path)
        assert (figures.split, figures.pictures) == (split, count)
        assert [f"measured on the {split} split" in problem.text for problem in problems] == [True]
        (tmp_path / split).rename(tmp_path / f".{split}")
    assert "these are training pictures" in evaluate(Detector(badge_model()), tmp_path)[1][-1].text


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("bolts.yaml", "path: sets/bolts\ntrain: images/train\nval: images/train"),
        ("config/bolts.yaml", "path: ../sets/bolts\ntrain: images/train\ntest:"),
        ("config/bolts.yaml", "path: sets/bolts  # from the project\ntrain: [images/train]"),
        ("sets/bolts.yml", "train: C:\\Users\\me\\sets\\bolts\\images\\train"),
        ("sets/bolts/data.yaml", "path: /content/gone\ntrain: images/train"),
    ],
)
def test_a_yaml_file_stands_for_its_own_set(tmp_path, name, places):
    for x, kind in enumerate(["bolts", "nuts"]):
        write_yolo(tmp_path / "sets" / kind, x, layout="{kind}/train")
    dataset = read_dataset([write(tmp_path / name, f"{places}\nnames:\n  0: bolt\n")], for_training=True)
    assert [(p.path.parts[-4], p.labels[0].name, p.split) for p in dataset.pictures] == [("bolts", "bolt", "train")]
    assert dataset.problems == []
    with pytest.raises(InputError, match="separate YOLO sets"):
        read_dataset([tmp_path])


def test_a_yaml_file_whose_set_is_gone_takes_no_other(tmp_path):
    write_yolo(tmp_path / "nuts", 0)
    with pytest.raises(InputError, match="its images are not at 'images'"):
        read_dataset([write(tmp_path / "bolts.yaml", "path: bolts\ntrain: images\nnames: [bolt]")])


def test_roboflows_paths_stay_inside_the_export(tmp_path):
    write_yolo(tmp_path / "train", 0)
    write_yolo(tmp_path / "export/train", 1)
    assert splits(write(tmp_path / "export/data.yaml", "train: ../train/images\nnames: ['a']")) == {1: "train"}


def test_neighbouring_sets_keep_their_names_and_their_images(tmp_path):
    for x, name in enumerate(["bolt", "nut"]):
        write_yolo(tmp_path / name, x)
        write_yolo(tmp_path / name, x, name="2")
        write(tmp_path / name / "classes.txt", name)
    (tmp_path / "bolt/images/2.png").unlink()
    dataset = read_dataset([tmp_path])
    assert [(p.path.parts[-3], *(x.name for x in p.labels)) for p in dataset.pictures] == [
        ("bolt",) * 2,
        *[("nut",) * 2] * 2,
    ]
    assert ["no image '2'" in text for text in failures(dataset)] == [True]


def test_labels_above_a_folder_of_any_name_are_found_but_not_those_of_namesakes(tmp_path):
    save(tmp_path / "photos/1.png", clutter(0))
    save(tmp_path / "cut/1.png", badge(30))
    write(tmp_path / "annotations/all.json", coco_text({"photos/1.png": [BOX]}))
    assert [read_dataset([tmp_path / name]).pictures[0].is_crop for name in ("photos", "cut")] == [False, True]


@pytest.mark.parametrize(
    ("form", "name", "text"),
    [
        ("yolo", "data.yaml", "names: [a"),
        ("yolo", "annotations.json", coco_text({"0.png": [BOX]})[:-9]),
        ("yolo", "annotations.json", coco_text({"0.png": [(5, 5, -1, 9)]})),
        ("voc", "Annotations/9.xml", voc_text("0.png", [BOX])),
        ("voc", "more.json", coco_text({"a.png": [], "b.png": []}).replace('"id": 1', '"id": 0')),
    ],
)
def test_no_photo_is_lost_to_a_fault_in_another_file(tmp_path, form, name, text):
    write_scenes(tmp_path, form=form)
    write(tmp_path / name, text)
    dataset = read_dataset([tmp_path])
    assert [(len(picture.labels), picture.complete) for picture in dataset.pictures] == [(2, True)] * 4
    assert [name in failure for failure in failures(dataset)] == [True]


def test_a_repeated_id_or_a_box_without_a_class_costs_only_its_pictures(tmp_path):
    boxes = write_scenes(tmp_path)
    coco = json.loads(coco_text({name: [(*BOX, 0), (9, 9, 30, 30, 1)] for name in boxes}, classes="ab"))
    coco["images"].append({"id": 0, "file_name": "9.png"})
    del coco["annotations"][2]["category_id"]
    dataset = read_dataset([write(tmp_path / "annotations.json", json.dumps(coco))])
    assert [(p.path.stem, p.complete) for p in dataset.pictures] == [("1", False), ("2", True), ("3", True)]


@pytest.mark.parametrize(
    ("name", "is_crop"),
    [
        *[(name, False) for name in ("BG", "neg_images", "backgrounds-kitchen", "negative 2", "non-badges")],
        *[(name, True) for name in ("bg_removed", "background-free", "backgrounds_blurred", "no_bg", "nonpareils")],
        *[(name, None) for name in ("bg_white", "negative_film")],
    ],
)
def test_only_a_clear_name_makes_a_folder_of_backgrounds(tmp_path, name, is_crop):
    save(tmp_path / "badges/1.png", badge(30))
    path = save(tmp_path / name / "2.png", badge(30))
    if is_crop is None:
        with pytest.raises(InputError, match="objects or backgrounds"):
            read_dataset([tmp_path])
    else:
        assert {picture.path: picture.is_crop for picture in read_dataset([tmp_path]).pictures}[path] == is_crop


def test_masks_are_not_crops(tmp_path):
    for name in "images", "masks":
        save(tmp_path / name / "1.png", clutter(0))
    with pytest.raises(InputError, match="holds masks"):
        read_dataset([tmp_path])


@pytest.mark.parametrize("form", ["coco", "cvat", "voc", "yolo", "label-studio"])
def test_corrections_replace_the_models_labels(tmp_path, form):
    with FrameCollector(tmp_path, [Detector(badge_model())]) as collector:
        for seed in range(3):
            collector.offer(scene(seed)[0], "door")
    dataset = read_dataset([tmp_path])
    assert ([len(p.labels) for p in dataset.pictures], "model-labelled" in dataset.problems[0].text) == ([2] * 3, True)

    first, second, _ = (picture.path.name for picture in dataset.pictures)
    write_labels(tmp_path / "export", {first: [BOX], second: []}, form)
    dataset = read_dataset([tmp_path])
    assert {p.path.name: len(p.labels) for p in dataset.pictures} == {first: 1, second: 0}
    assert ["left out 1 model-labelled" in problem.text for problem in dataset.problems] == [True]


def test_corrections_that_cannot_be_read_do_not_let_the_models_labels_pass(tmp_path):
    with FrameCollector(tmp_path, [Detector(badge_model())]) as collector:
        collector.offer(scene(0)[0], "door")
    name = next((tmp_path / "images").iterdir()).name
    write(tmp_path / "project.json", label_studio_text({name: [BOX]}, SIZE)[:-9])
    with pytest.raises(InputError, match="not a Label Studio file"):
        read_dataset([tmp_path])
