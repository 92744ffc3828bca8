import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from labelled_sets import (
    HEIGHT,
    LISTS,
    WIDTH,
    badge,
    clutter,
    coco_text,
    info_text,
    save,
    scene,
    voc_text,
    write,
    write_labels,
    write_scenes,
)
from sparsecade.errors import InputError
from sparsecade_trainer.datasets import read_backgrounds, read_dataset

FORMS = list(LISTS)


def boxes_of(dataset):
    return {p.path.name: [tuple(round(value, 2) for value in x.box) for x in p.labels] for p in dataset.pictures}


def read_clean(*paths, **options):
    dataset = read_dataset(paths, **options)
    assert dataset.problems == []
    return boxes_of(dataset)


@pytest.mark.parametrize("form", FORMS)
def test_a_set_is_found_from_its_folder_its_labels_or_its_images(tmp_path, monkeypatch, form):
    boxes = write_scenes(tmp_path, form=form)
    labels = tmp_path / LISTS[form].split("/")[0]
    assert read_clean(tmp_path) == read_clean(labels) == read_clean(tmp_path / "images") == boxes
    assert read_clean(*sorted((tmp_path / "images").iterdir())) == read_clean(tmp_path, labels) == boxes
    monkeypatch.chdir(tmp_path / "images")
    assert read_clean(".") == boxes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "change",
    [
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: f"\n\n{t}\n \n",
    ],
)
def test_editors_change_nothing(tmp_path, form, change):
    boxes = write_scenes(tmp_path, form=form)
    write(path := tmp_path / LISTS[form], change(path.read_text()))
    assert read_clean(tmp_path) == boxes


@pytest.mark.parametrize("form", ["yolo", "info"])
@pytest.mark.parametrize("separator", ["\t", ",", ";", ", ", "   "])
def test_separators_and_titles_change_nothing(tmp_path, form, separator):
    boxes = write_scenes(tmp_path, form=form)
    write(path := tmp_path / LISTS[form], "Labels of 3 May\n" + path.read_text().replace(" ", separator) + ";;;\n")
    assert read_clean(tmp_path) == boxes


@pytest.mark.parametrize("name", ["images\\a b.png", "C:\\Users\\me\\A B.PNG", "/gone/a b.jpg", "a%20b.png", "a b.png"])
def test_paths_from_another_system_are_found(tmp_path, name):
    save(tmp_path / "Images/a b.png", clutter(0))
    listed = {name: [(1, 2, 30, 40)]}
    for path in write(tmp_path / "a.json", coco_text(listed)), write(tmp_path / "info.txt", info_text(listed)):
        assert read_clean(path) == {"a b.png": [(1, 2, 30, 40)]}


def test_coco_splits_beside_an_annotations_folder(tmp_path):
    for x, split in enumerate(["train2017", "val2017"]):
        save(tmp_path / split / "1.png", clutter(x))
        write(tmp_path / f"annotations/instances_{split}.json", coco_text({"1.png": [(x, 0, 30, 30)]}))
    assert [p.path.parent.name for p in read_dataset([tmp_path]).pictures] == ["train2017", "val2017"]
    assert read_dataset([tmp_path / "annotations/instances_val2017.json"]).pictures[0].path.parent.name == "val2017"


def test_darknet_export_with_an_empty_and_a_missing_label_file(tmp_path):
    for name in "abc":
        save(tmp_path / f"obj_train_data/{name}.png", clutter(0))
    write(tmp_path / "obj_train_data/a.TXT", "1 0,5 0,5 0,2 0,5\n0 0.1 0.1 0.1 0.1\n")
    write(tmp_path / "obj_train_data/b.txt", "")
    write(tmp_path / "obj.names", "bolt\nnut\n")
    write(tmp_path / "train.txt", "".join(f"data/obj_train_data/{name}.png\n" for name in "abc"))
    for path in tmp_path, tmp_path / "train.txt":
        dataset = read_dataset([path], "nut")
        assert boxes_of(dataset) == {"a.png": [(80, 30, 40, 60)], "b.png": []}
        assert [(p.failed, "left out 1 images without labels" in p.text) for p in dataset.problems] == [(False, True)]


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("0 0.4 0.25 0.6 0.25 0.6 0.75 0.4 0.75", ""),
        ("0.0 0.5 0.5 0.2 0.5 0.93", ""),
        ("0 0.5 0.5 0.2 0.5 0.1 0.1 2 0.2 0.2 2", ""),
        ("0 0.5 0.5 0.2 0.5 0.1 0.1 0.2 0.2", "kpt_shape: [2, 2]"),
    ],
)
def test_yolo_polygons_confidences_and_poses_give_the_box(tmp_path, line, settings):
    save(tmp_path / "a.png", clutter(0))
    write(tmp_path / "a.txt", line)
    write(tmp_path / "data.yaml", f"names:\n  0: no\n{settings}")
    assert read_clean(tmp_path, classes="no") == {"a.png": [(80, 30, 40, 60)]}


def test_voc_after_renaming_with_a_difficult_object(tmp_path):
    save(tmp_path / "new.png", clutter(0))
    save(tmp_path / "old.png", clutter(1))
    write(
        tmp_path / "new.xml", voc_text("old.png", [(1, 2, 30, 40)]).replace("<name>", "<difficult>1</difficult><name>")
    )
    (picture,) = read_dataset([tmp_path]).pictures
    assert (picture.path.name, picture.labels[0].ignore) == ("new.png", True)


def test_coco_keeps_crowds_points_and_facing(tmp_path):
    write_scenes(tmp_path, 1)
    coco = json.loads((tmp_path / "annotations.json").read_text())
    coco["annotations"][0] |= {"keypoints": [3, 4, 2, 0, 0, 0], "facing": "image_right", "image_id": "0"}
    coco["annotations"][1] |= {"iscrowd": 1}
    first, second = read_dataset([write(tmp_path / "annotations.json", json.dumps(coco))]).pictures[0].labels
    np.testing.assert_equal(first.points, [(3, 4), (np.nan, np.nan)])
    assert (first.facing, first.ignore, second.ignore) == ("image_right", False, True)


@pytest.mark.parametrize(
    ("form", "old", "new", "place"),
    [
        ("coco", '"bbox"', '"box"', "annotations.json:29: annotations[0]"),
        ("voc", "<xmin>", "<xmin>x", "1.xml:3: "),
        ("yolo", "\n0 0.", "\n0 10.", "1.txt:2: "),
        ("cvat", 'xtl="', 'xtl="x', "annotations.xml:3: "),
        ("dlib", "top=", "up=", "dlib.xml:3: "),
        ("labelme", '"points"', '"dots"', "1.json:3: shapes[0]"),
        ("csv", ",badge,", ",badge,x", "labels.csv:2: "),
        ("wider", "1.png\n2", "1.png\n3", "faces.txt:5: "),
        ("ndjson", "[[0, 0.", "[[0, 10.", "set.ndjson:2: "),
        ("edge-impulse", '"x"', '"left"', "info.labels: 'images/0.png'"),
        ("label-studio", '"original_width"', '"w"', "project.json:2: tasks[0]"),
        ("info", "1.png 2", "1.png 3", "info.dat:2: "),
    ],
)
def test_a_bad_label_is_named_and_its_picture_gives_no_negatives(tmp_path, form, old, new, place):
    write_scenes(tmp_path, form=form)
    write(path := tmp_path / LISTS[form], path.read_text().replace(old, new, 1))
    dataset = read_dataset([tmp_path])
    assert [(place in problem.text, problem.failed) for problem in dataset.problems] == [(True, True)]
    assert sorted(picture.complete for picture in dataset.pictures) == [False, True, True, True]


@pytest.mark.parametrize("form", FORMS)
def test_missing_and_broken_images_cost_only_themselves(tmp_path, form):
    write_scenes(tmp_path, form=form)
    (tmp_path / "images/1.png").unlink()
    write(tmp_path / "images/2.png", "not an image")
    dataset = read_dataset([tmp_path])
    assert list(boxes_of(dataset)) == ["0.png", "3.png"]
    assert [problem.failed for problem in dataset.problems] == [True, True]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels.csv", "filename,xmin\n0.png,3\n", "not in a known format"),
        ("0.png.json", '{"objects": [{"points": [1, 2]}]}', "not in a known format"),
        ("gt_0_a.txt", "1,1,9,1,9,9,1,9,word\n", "not in a known format"),
        ("gt/gt.txt", "1,1,5,5,20,20,1,1,1.0\n", "not in a known format"),
        ("all.txt", "0.png car 1 2 30 40\n", "not in a known format"),
        ("all.txt", "0.png 1,2,30,40,0 5,6,30,40,1\n", "not in a known format"),
        ("labels/0.txt", "Car 0.00 0 -1.58 87.01 73.33 114.12 100.12 1.65\n" * 99, "not in a known format"),
        ("0.xml", "<annotation><object><polygon/></object></annotation>", "not in a known format"),
        ("annotations/0.mat", "MATLAB", "not in a known format"),
        ("train.tfrecord", "x", "not in a known format"),
        ("info.labels", '{"files": [{"path": "0.png", "category": "training"}]}', "has no boxes"),
        ("a.json", coco_text({"0.png": [(0.1, 0.1, 0.5, 0.5)]}), "between 0 and 1, but COCO has pixels"),
        ("annotations.json", "", "empty"),
        ("labels.csv", "filename,xmin,ymin,xmax,ymax\n", "no labelled pictures"),
        ("info.dat", "\n", "empty"),
        ("a.json", coco_text({"0.png": [(1, 1, 9, np.nan)]}), r"a.json:17: at 'NaN"),
        ("other.xml", '<video><frame name="0.png"/></video>', "not in a known format"),
        ("a.json", coco_text({"0.png": [(1, 1, 9, 9)]})[:-40], "not a COCO file"),
        ("a.json", coco_text({"0.png": [(1, 1, 9, 9)]}, size=(400, 240)), "drawn on one of 400x240"),
        ("0.xml", "<annotation>" + "<a>" * 10_000, "not usable XML"),
        ("0.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "declares entities"),
    ],
)
def test_photos_with_unusable_labels_are_never_taken_for_crops(tmp_path, name, text, cause):
    save(tmp_path / "images/0.png", clutter(0))
    write(tmp_path / name, text)
    for path in tmp_path, tmp_path / "images":
        with pytest.raises(InputError, match=cause):
            read_dataset([path])


def test_crops_with_a_model_and_notes_beside_them_and_negatives_below(tmp_path):
    save(tmp_path / "pos/1.png", badge(30))
    save(tmp_path / "Negatives/1.png", clutter(0))
    write(tmp_path / "model.json", '{"format": "sparsecade"}')
    write(tmp_path / "README.txt", "Taken in 2024\n")
    write(tmp_path / "list.txt", "pos/1.png\n")
    pictures = read_dataset([tmp_path]).pictures
    assert [(p.is_crop, [x.box for x in p.labels]) for p in pictures] == [(False, []), (True, [(0, 0, 30, 30)])]


def test_backgrounds_from_a_list_and_never_the_objects_own_pictures(tmp_path):
    save(tmp_path / "crops/a.png", badge(30))
    save(tmp_path / "other/b.png", clutter(0))
    write(tmp_path / "bg.txt", "other\\b.png\nother/gone.png\n")
    listed = read_backgrounds([tmp_path / "bg.txt"])
    assert (list(boxes_of(listed)), "bg.txt:2: no image" in listed.problems[0].text) == (["b.png"], True)
    assert list(boxes_of(read_backgrounds([tmp_path], read_dataset([tmp_path / "crops"])))) == ["b.png"]
    shutil.rmtree(tmp_path / "other")
    with pytest.raises(InputError, match="no such file"):
        read_backgrounds([tmp_path / "other"])


@pytest.mark.parametrize("form", ["coco", "yolo", "info"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
@pytest.mark.parametrize("before", [False, True])
def test_labels_end_upright_whichever_way_they_were_drawn(tmp_path, form, orientation, turns, before):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright, drawn = {}, {}
    for seed in range(5):
        image, upright[f"{seed}.jpg"] = scene(seed)
        save(tmp_path / f"images/{seed}.jpg", np.rot90(image, turns), exif=exif)
        drawn[f"{seed}.jpg"] = []
        for x, y, w, h in upright[f"{seed}.jpg"]:
            mask = np.zeros_like(image)
            mask[y : y + h, x : x + w] = 1
            top, left = np.argwhere(np.rot90(mask, turns * before))[0].tolist()
            drawn[f"{seed}.jpg"].append((left, top, w, h))
    write_labels(tmp_path, drawn, form, (HEIGHT, WIDTH) if before and turns % 2 else (WIDTH, HEIGHT))
    if form == "yolo" or turns == 2:  # no size tells
        with pytest.raises(InputError, match=r"4 more, since the labels do not show .* EXIF rotation"):
            read_dataset([tmp_path])
        write(tmp_path / "exif-rotation.txt", "Stored\r\n" if before else "upright")
    dataset = read_dataset([tmp_path])
    assert boxes_of(dataset) == upright
    assert ["before its EXIF rotation" in problem.text for problem in dataset.problems] == [True] * 5 * before


def test_a_half_turn_follows_the_photos_whose_size_tells(tmp_path):
    for name, orientation in ("a.jpg", 6), ("b.jpg", 3):
        (exif := Image.Exif())[0x0112] = orientation
        save(tmp_path / name, clutter(0), exif=exif)
    write(tmp_path / "a.json", coco_text({"a.jpg": [(0, 0, 9, 9)], "b.jpg": [(0, 0, 9, 9)]}))
    assert boxes_of(read_dataset([tmp_path])) == {"a.jpg": [(111, 0, 9, 9)], "b.jpg": [(191, 111, 9, 9)]}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folders = {form: tmp_path_factory.mktemp(form) for form in FORMS}
    for form, folder in folders.items():
        write_scenes(folder, 2, form)
    return {form: (folder, (folder / LISTS[form]).read_bytes()) for form, folder in folders.items()}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 6),
            st.binary(max_size=3) | st.sampled_from([b"1e999", b"nan", b"-", b"[" * 999]),
        ),
        max_size=3,
    )
)
def test_damaged_labels_give_sound_boxes_or_one_line(sets, form, edits):
    folder, data = sets[form]
    for place, length, new in edits:
        data = data[: int(place * len(data))] + new + data[int(place * len(data)) + length :]
    (folder / LISTS[form]).write_bytes(data)
    try:
        dataset = read_dataset([folder], for_training=True)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(np.isfinite(x.box).all() and min(x.box[2:]) >= 0 for p in dataset.pictures for x in p.labels)
