import json

import pytest

from labelled_sets import (
    HEIGHT,
    LISTS,
    WIDTH,
    clutter,
    coco_text,
    label_studio_text,
    save,
    voc_text,
    write,
    write_scenes,
    write_video,
)
from sparsecade_trainer.datasets import read_dataset
from sparsecade_trainer.datasets.loading import map_pictures

FLAT, UPRIGHT = (60, 50, 80, 20), (90, 20, 20, 80)  # one bar, before and after a quarter turn


def read(folder, name, text):
    """The pictures, by name, when this one label file lies beside a.png and b.png."""
    for image in "ab":
        save(folder / f"{image}.png", clutter(0))
    write(folder / name, text)
    dataset = read_dataset([folder])
    assert not any(problem.failed for problem in dataset.problems)
    return {picture.path.stem: picture for picture in dataset.pictures}


def boxes(picture):
    return [pytest.approx(label.box, abs=0.01) for label in picture.labels]


def cvat(shapes):
    return f'<annotations><image name="a.png">{shapes}</image></annotations>'


def labelme(*shapes):
    keys = "label", "shape_type", "points", "group_id"
    return json.dumps({"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes], "imagePath": "..\\a.png"})


ROTATION = "<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes></object>"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.json",
            coco_text({"a.png": [FLAT]}).replace('"bbox"', '"iscrowd": 0.0, "attributes": {"rotation": 90}, "bbox"'),
        ),
        ("a.xml", voc_text("a.png", [FLAT]).replace("</object>", ROTATION)),
        ("all.xml", cvat('<box label="a" xtl="60" ytl="50" xbr="140" ybr="70" rotation="90.00"/>')),
        ("all.xml", cvat('<ellipse label="a" cx="100" cy="60" rx="40" ry="10" rotation="90"/><tag label="day"/>')),
        ("all.xml", cvat('<polygon label="a" points="90,20;110,50.5;95,100"/>')),
        ("all.xml", cvat('<mask label="a" rle="0, 1600" left="90" top="20" width="20" height="80"/>')),
        ("all.json", label_studio_text({"a.png": [(110, 20, 80, 20)]}, (WIDTH, HEIGHT), rotation=90)),
        (
            "a.json",
            labelme(("a", "polygon", [[90, 20], [99, 30], [95, 25]], 0), ("a", None, [[95, 70], [110, 100]], 0)),
        ),
    ],
)
def test_turned_boxes_and_other_shapes_give_the_box_around_them(tmp_path, name, text):
    picture = read(tmp_path, name, text)["a"]
    assert (boxes(picture), picture.labels[0].ignore) == ([UPRIGHT], False)


@pytest.mark.parametrize(
    ("flag", "ignore"), [("0.0", False), ("1.0", True), ('"1"', True), ("true", True), ("null", False)]
)
def test_coco_flags_in_any_spelling(tmp_path, flag, ignore):
    text = coco_text({"a.png": [FLAT]}).replace('"bbox"', f'"iscrowd": {flag}, "bbox"')
    assert read(tmp_path, "all.json", text)["a"].labels[0].ignore == ignore


def test_labelme_circles_and_areas_to_ignore(tmp_path):
    text = labelme(("ball", "circle", [[50, 50], [53, 54]]), ("__ignore__", "rectangle", [[0, 0], [9, 9]]))
    labels = read(tmp_path, "a.json", text)["a"].labels
    assert [(x.box, x.name, x.ignore) for x in labels] == [
        ((45, 45, 10, 10), "ball", False),
        ((0, 0, 9, 9), None, True),
    ]


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", labelme(("a", "point", [[5, 5]]))), ("all.xml", cvat('<points points="5,5"/>'))]
)
def test_an_object_marked_without_a_box_is_no_background(tmp_path, name, text):
    assert not read(tmp_path, name, text)["a"].complete


@pytest.mark.parametrize("as_video", [False, True])
def test_cvat_tracks_give_the_frames_between_their_ends(tmp_path, as_video):
    if as_video:
        write_video(tmp_path / "clip.avi", [clutter(frame) for frame in range(9)])
    for frame in range(9 * (not as_video)):
        save(tmp_path / f"images/frame_{frame:06}.PNG", clutter(frame))
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="0" xbr="50" ybr="50"/>'.format
    tracks = [box(1, 0, 1) + box(2, 1, 2), box(4, 0, 4) + box(6, 0, 6)]  # the second has only key frames
    write(
        tmp_path / "annotations.xml",
        "<annotations>{}</annotations>".format("".join(f'<track label="a">{x}</track>' for x in tracks)),
    )
    pictures = read_dataset([tmp_path]).pictures
    found = {p.frame if as_video else int(p.path.stem[-1]): [x.box[0] for x in p.labels] for p in pictures}
    assert found == {1: [1], 2: [], 3: [], 4: [4], 6: [6]}


@pytest.mark.parametrize(
    "text",
    [
        '"image","xmin","ymin","xmax","ymax","label"\n"a.png",60,50,140,70,"nut, large"\n"b.png",,,,,\n',
        "Labels of May\n\nFileName;Class;XMin;YMin;XMax;YMax\n;;;;;\na.png;nut, large;60,0;50;140;70\nb.png\n",
        "class\tx_max\ty_max\tx_min\ty_min\tfile\nnut, large\t0.7\t0.583333\t0.3\t0.416667\ta.png\n\t\t\t\t\tb.png\n",
    ],
)
def test_tables_as_tools_and_spreadsheets_write_them(tmp_path, text):
    pictures = read(tmp_path, "all.csv", text)
    assert (boxes(pictures["a"]), pictures["a"].labels[0].name, pictures["b"].labels) == ([FLAT], "nut, large", ())


@pytest.mark.parametrize(("size", "left"), [((100, 120), 20), ((0, 0), 20), ((200, 120), 10)])
def test_labels_on_oblong_pixels_are_stretched_with_the_frame(tmp_path, size, left):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W100 H120 F30:1 Ip A2:1 C420jpeg\nFRAME\n" + bytes(100 * 180))
    pictures = read_dataset([write(tmp_path / "all.json", coco_text({"a.y4m": [(10, 5, 30, 30)]}, size))]).pictures
    found, _ = map_pictures(lambda picture, image: (image.shape, picture.labels[0].box[:2]), pictures, 1, "")
    assert found == [((120, 200), (left, 5))]


def test_open_images_names_its_classes_and_needs_only_some_images(tmp_path):
    write(tmp_path / "oidv7-class-descriptions-boxable.csv", "/m/01,Nut\n")
    rows = "a,xclick,/m/01,1,0.3,0.7,0.25,0.5,0\na,xclick,/m/01,1,0,1,0,1,1\nabsent,xclick,/m/01,1,0,1,0,1,0\n"
    text = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n" + rows
    labels = read(tmp_path, "annotations-bbox.csv", text)["a"].labels
    assert [(x.box, x.name, x.ignore) for x in labels] == [
        ((60, 30, 80, 30), "Nut", False),
        ((0, 0, 200, 120), "Nut", True),
    ]


def test_wider_face_has_invalid_faces_and_images_without_any(tmp_path):
    pictures = read(
        tmp_path, "gt.txt", "b.png\n0\n0 0 0 0 0 0 0 0 0 0 \na.png\n2\n1 2 30 40 2 0 0 0 0 0\n5 5 4 4 2 0 0 1 0 0\n"
    )
    assert [(x.name, x.ignore) for x in pictures["a"].labels] == [("face", False), ("face", True)]
    assert (pictures["b"].labels, pictures["b"].complete) == ((), True)


def test_edge_impulse_has_two_files_that_say_the_same(tmp_path):
    box = {"label": "nut", "x": 60, "y": 50, "width": 80, "height": 20}
    write(tmp_path / "bounding_boxes.labels", json.dumps({"boundingBoxes": {"a.png": [box], "b.png": []}}))
    info = {"files": [{"path": "a.png", "category": "testing", "boundingBoxes": [box]}]}
    pictures = read(tmp_path, "info.labels", json.dumps(info))
    assert (boxes(pictures["a"]), pictures["a"].split, pictures["b"].labels) == ([FLAT], "test", ())


def test_label_studio_counts_only_what_was_submitted(tmp_path):
    tasks = json.loads(label_studio_text({"a.png": [FLAT], "b.png": [FLAT]}, (WIDTH, HEIGHT)))
    tasks[0]["data"]["image"] = "/data/upload/1/0a1b2c3d-a.png"
    tasks[1] |= {"predictions": tasks[1]["annotations"], "annotations": [{"result": [], "was_cancelled": True}]}
    assert {name: boxes(each) for name, each in read(tmp_path, "all.json", json.dumps(tasks)).items()} == {"a": [FLAT]}


@pytest.mark.parametrize("form", LISTS)
def test_many_faults_of_one_file_make_few_lines(tmp_path, form):
    write_scenes(tmp_path, 14, form)
    for number in range(1, 14):
        (tmp_path / f"images/{number}.png").unlink()
    dataset = read_dataset([tmp_path])
    assert (len(dataset.pictures), len(dataset.problems), "10 more faults" in dataset.problems[-1].text) == (1, 4, True)
