"""Eyes and names, beside OpenCV's LBPH, which needs `opencv-contrib-python-headless`. One thread each.

python benchmarks/recognition.py DATA_FOLDER
python benchmarks/recognition.py DATA_FOLDER --plot docs/images/groups.svg
"""

import json
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from common import SPARSECADE, frames, measure, median_milliseconds, parser_for, print_table
from poor_light import LIGHTS, relit
from sparsecade import Detection, Detector, EyeFinder, Recogniser, read_image
from sparsecade.detect.boxes import iou
from sparsecade.detect.detections import Box
from sparsecade.eyes import Face
from sparsecade.eyes.chip import cut_chip
from sparsecade.eyes.crops import locate_in_crop
from sparsecade.eyes.finder import LOOSENESS, MIN_FACE
from sparsecade.eyes.landmarks import START
from sparsecade.recognition import People, TrackNamer
from sparsecade.recognition.describer import Describer
from sparsecade.recognition.lbp import BINS
from sparsecade.recognition.recogniser import HALFWAY
from sparsecade_trainer.datasets import read_dataset
from sparsecade_trainer.eyes.faces import CALTECH, has_landmarks, read_chips, read_clutter
from sparsecade_trainer.recognition.background import fit_describer
from sparsecade_trainer.recognition.dictionary import dictionary
from sparsecade_trainer.recognition.enrolment import describe_near_and_far
from sparsecade_trainer.recognition.pictures import faces_to_enrol
from sparsecade_trainer.recognition.selection import select_groups
from sparsecade_trainer.recognition.variation import varied_people

TRACK = 60  # frames: a clip is cut into tracks of three seconds
HOUSEHOLDS = 100

Track = list[tuple[np.ndarray, Box]]


class Split(NamedTuple):
    """Each person's faces to enrol, and the faces to test with their people's numbers."""

    enrol: Sequence[Sequence[np.ndarray]]
    test: Sequence[np.ndarray]
    truth: np.ndarray

    @classmethod
    def of(cls, enrol: Sequence, test: Sequence) -> "Split":
        truth = np.repeat(np.arange(len(test)), [len(faces) for faces in test])
        return cls(enrol, [face for faces in test for face in faces], truth)


class Ours:
    """Scores the test faces of a split against any of its people, from descriptors that are computed once."""

    def __init__(self, split: Split, describer: Describer | None = None) -> None:
        self.split, self.empty = split, People.empty(describer)
        self.descriptors = [describe_near_and_far(self.empty.describer, faces) for faces in split.enrol]

    def recogniser(self, who: Sequence[int]) -> Recogniser:
        return Recogniser(self.empty.adding({str(person): self.descriptors[person] for person in who}))

    def scores(self, who: Sequence[int]) -> np.ndarray:
        recogniser = self.recogniser(who)
        return np.array([recogniser.similarities(face) for face in self.split.test])


class Lbph:
    """The same for LBPH: minus the distance to a person's nearest picture."""

    def __init__(self, split: Split) -> None:
        self.model = cv2.face.LBPHFaceRecognizer_create()
        enrolled = Split.of([], split.enrol)
        self.model.train(enrolled.test, enrolled.truth)
        self.all = np.full((len(split.test), len(split.enrol)), -np.inf)
        for row, face in zip(self.all, split.test, strict=True):
            collector = cv2.face.StandardCollector_create()
            self.model.predict_collect(face, collector)
            for person, distance in collector.getResults():
                row[person] = max(row[person], -distance)

    def scores(self, who: Sequence[int]) -> np.ndarray:
        return self.all[:, who]


def households(people: int, size: int, count: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.permutation(people)[:size] for _ in range(count)]


def rank_1(scorer: Ours | Lbph, truth: np.ndarray) -> float:
    return (scorer.scores(range(truth.max() + 1)).argmax(axis=1) == truth).mean()


def open_set(scorer: Ours | Lbph, truth: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best scores of the enrolled (-inf where the name is wrong) and of strangers, over random households."""
    enrolled, strangers = [], []
    for who in households(truth.max() + 1, size, count):
        scores, known = scorer.scores(who), np.isin(truth, who)
        enrolled.append(np.where(who[scores.argmax(axis=1)] == truth, scores.max(axis=1), -np.inf)[known])
        strangers.append(scores.max(axis=1)[~known])
    return np.concatenate(enrolled), np.concatenate(strangers)


def named_at_5_percent(scorer: Ours | Lbph, truth: np.ndarray) -> float:
    enrolled, strangers = open_set(scorer, truth, (truth.max() + 1) // 2, 10)
    return (enrolled > np.quantile(strangers, 0.95)).mean()


def clips_by_vote(scorer: Ours | Lbph, truth: np.ndarray) -> int:
    votes = scorer.scores(range(truth.max() + 1)).argmax(axis=1)
    return sum(np.bincount(votes[truth == person]).argmax() == person for person in np.unique(truth))


def matching(truth: Sequence[float], boxes: list[Box]) -> Box | None:
    overlaps = iou(np.array([truth]), np.array(boxes).reshape(-1, 4))[0]
    return boxes[overlaps.argmax()] if overlaps.max(initial=0) >= 0.4 else None


def eye_table(data: Path) -> None:
    detector, finder = Detector.load("face"), EyeFinder.load()
    ways: dict[str, Callable] = {
        "mean place in the box": lambda image, box: Face(cut_chip(image, box, LOOSENESS), START, 1).eyes,
        "regression (default)": finder.find,
        "cascade, then regression": EyeFinder.load(cascade=True).find,
    }
    errors: dict[str, list[float]] = {name: [] for name in ways}
    for picture in read_dataset([data / "faces/mit-cmu-test"]).pictures:
        image = read_image(picture.path, colour=False)
        boxes = [found.box for found in detector.detect(image) if found.box[2] >= MIN_FACE]
        for label in picture.labels:
            if has_landmarks(label, 0) and (box := matching(label.box, boxes)):
                truth = np.array(label.points[:2])
                for name, way in ways.items():
                    eyes = way(image, box)
                    off = np.inf if eyes is None else np.linalg.norm(eyes - truth, axis=1).max()
                    errors[name].append(off / np.linalg.norm(truth[0] - truth[1]))
    print_table(
        [f"both eyes of {len(errors[name])} detected MIT+CMU faces", "within 0.10", "within 0.15"],
        ([name, *(f"{np.mean(np.array(each) <= most):.3f}" for most in (0.1, 0.15))] for name, each in errors.items()),
    )


def read_orl(data: Path) -> tuple[Split, Split]:
    """As they are, and aligned."""
    crops = [
        [read_image(path, colour=False) for path in sorted(s.iterdir())]
        for s in sorted((data / "people/orl").iterdir())
    ]
    aligned = [[locate_in_crop(EyeFinder.load(), crop).aligned() for crop in person] for person in crops]
    return tuple(Split.of([each[:5] for each in faces], [each[5:] for each in faces]) for faces in (crops, aligned))


def read_nrc(data: Path) -> tuple[Split, list[list[tuple[np.ndarray, list[Detection]]]]]:
    """The aligned faces, and each test clip's frames with their best detection, if any."""
    detector, finder, folder = Detector.load("face"), EyeFinder.load(), data / "people/nrc-iit"
    enrol = [faces_to_enrol(clip, crops=False).faces for clip in sorted(folder.glob("take1/*/*"))]
    greys = [[cv2.cvtColor(f, cv2.COLOR_BGR2GRAY) for f in frames(clip)] for clip in sorted(folder.glob("take2/*/*"))]
    clips = [[(grey, detector.detect(grey)[:1]) for grey in clip] for clip in greys]
    test = [[finder.locate(grey, found[0].box).aligned() for grey, found in clip if found] for clip in clips]
    return Split.of(enrol, test), clips


def read_corridor(data: Path) -> tuple[Ours, list[list[Track]]]:
    """Each walker's one track, and their faces to enrol from its second half, which is near the camera."""
    detector, finder = Detector.load("face"), EyeFinder.load()
    labels = json.loads((data / "video/corridor.json").read_text())
    frame_of, labelled = {image["id"]: image["frame"] for image in labels["images"]}, defaultdict(list)
    for label in labels["annotations"]:
        if not label["iscrowd"]:
            labelled[frame_of[label["image_id"]]].append(label)
    walks: dict[int, Track] = defaultdict(list)
    for index, frame in enumerate(frames(data / "video/corridor.mp4")):
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        boxes = [found.box for found in detector.detect(grey)] if labelled[index] else []
        for label in labelled[index]:
            if box := matching(label["bbox"], boxes):
                walks[label["track"]].append((grey, box))
    enrol = [[finder.locate(*seen).aligned() for seen in walk[len(walk) // 2 :]] for walk in walks.values()]
    return Ours(Split.of(enrol, [])), [[walk] for walk in walks.values()]


def track_rates(ours: Ours, tracks: list[list[Track]], size: int, *, halved: bool = False) -> tuple[float, float]:
    """The shares of enrolled people's tracks that get their name alone, and of strangers' tracks that ever get one.

    With `halved`, an enrolled person's track ends where the faces that were enrolled begin.
    """
    right, wrong = [], []
    for first in range(len(tracks)):
        who = (first + np.arange(size)) % len(tracks)
        namer = TrackNamer(ours.recogniser(who))
        for person, track in ((person, track) for person, each in enumerate(tracks) for track in each if track):
            seen = track[: len(track) // 2 if halved and person in who else None : 2]
            names = {namer.update(grey, [Detection(box, 1, 0)])[0].name for grey, box in seen} - {None}
            namer.forget(0)
            if person in who:
                right.append(names == {str(person)})
            else:
                wrong.append(bool(names))
    return np.mean(right), np.mean(wrong)


def light_rows(title: str, ours: Ours, seen: list[tuple[int, np.ndarray, Box | None]]) -> list[list[str]]:
    """People's pictures, relit: in the box that was found before, or as crops. An unclear face gets no name."""
    rng, finder, rows = np.random.default_rng(0), EyeFinder.load(), []
    truth = np.array([person for person, _, _ in seen])

    def located(grey: np.ndarray, box: Box | None, light: str) -> Face:
        grey = relit(grey, box or (0, 0, *grey.shape[::-1]), light, rng)
        return finder.locate(grey, box) if box else locate_in_crop(finder, grey)

    for light in LIGHTS:
        faces = [located(grey, box, light) for _, grey, box in seen]
        right, wrong = [], []
        for who in households(truth.max() + 1, 3, 30):
            recogniser = ours.recogniser(who)
            compared = map(recogniser.compare, faces)
            names = np.array([None if each is None else recogniser.decide(each).name for each in compared])
            right += list((names == truth.astype(str))[np.isin(truth, who)])
            wrong += list(names.astype(bool)[~np.isin(truth, who)])
        rows.append([f"{title}, 3 enrolled, {light}", f"{np.mean(right):.1%}", f"{np.mean(wrong):.1%}"])
    return rows


def name_tables(data: Path) -> None:
    (crops, orl), (nrc, clips) = read_orl(data), read_nrc(data)
    every_5th = Split(nrc.enrol, nrc.test[::5], nrc.truth[::5])  # LBPH is slow
    ours_orl, ours_nrc, lbph_orl = Ours(orl), Ours(nrc), Lbph(crops)
    columns = [(ours_orl, ours_nrc, nrc.truth), (lbph_orl, Lbph(every_5th), every_5th.truth)]
    found = f"{len(nrc.test):,} of {sum(map(len, clips)):,} frames have a face"
    with_face = len(nrc.test) / sum(map(len, clips))
    print_table(
        ["", "sparsecade", "LBPH"],
        [
            ["ORL, rank-1", *(f"{rank_1(on_orl, orl.truth):.1%}" for on_orl, _, _ in columns)],
            ["ORL, named rightly while 5% of strangers get a name"]
            + [f"{named_at_5_percent(on_orl, orl.truth):.1%}" for on_orl, _, _ in columns],
            [f"NRC-IIT, rank-1 ({found})", *(f"{rank_1(*column[1:]):.1%}" for column in columns)],
            ["NRC-IIT, rank-1 of all frames", *(f"{rank_1(*column[1:]) * with_face:.1%}" for column in columns)],
            ["NRC-IIT, clips by vote", *(f"{clips_by_vote(*column[1:])} of {len(clips)}" for column in columns)],
            ["NRC-IIT, named rightly while 5% of strangers get a name"]
            + [f"{named_at_5_percent(*column[1:]):.1%}" for column in columns],
        ],
    )
    rows = []
    for size in (1, 3, 5, 20):
        rates = ((s >= HALFWAY).mean() for s in open_set(ours_orl, orl.truth, size, HOUSEHOLDS))
        rows.append([f"ORL photos, {size} enrolled", *(f"{rate:.1%}" for rate in rates)])
    rows += light_rows("ORL photos", ours_orl, [(*pair, None) for pair in zip(crops.truth, crops.test, strict=True)])
    every_10th = [(n, grey, found[0].box) for n, clip in enumerate(clips) for grey, found in clip[::10] if found]
    rows += light_rows("NRC-IIT frames", ours_nrc, every_10th)
    pieces = [[clip[start : start + TRACK] for start in range(0, len(clip) - TRACK + 1, TRACK)] for clip in clips]
    tracks = [[[(grey, found[0].box) for grey, found in piece if found] for piece in each] for each in pieces]
    for size in (1, 3):
        rates = track_rates(ours_nrc, tracks, size)
        rows.append([f"NRC-IIT tracks of 3 s, {size} enrolled", *(f"{rate:.1%}" for rate in rates)])
    rates = track_rates(*read_corridor(data), 3, halved=True)
    rows.append(["corridor tracks, 3 enrolled near the camera and met far from it", *(f"{rate:.1%}" for rate in rates)])
    print_table(["default threshold", "enrolled, named rightly", "strangers, named"], rows)
    speed_table(data, ours_orl, lbph_orl, crops)


def speed_table(data: Path, ours: Ours, lbph: Lbph, crops: Split) -> None:
    detector, forty = Detector.load("face"), ours.recogniser(range(40))
    faces = [(frame, found.box) for frame in frames(data / "video/corridor.mp4", 8) for found in detector.detect(frame)]
    faces = [(frame, box) for frame, box in faces if box[2] >= MIN_FACE]
    rng = np.random.default_rng(0)
    crowd = {str(n): rng.normal(size=(5, ours.empty.describer.dimensions)) for n in range(1000)}
    thousand = Recogniser(ours.empty.adding(crowd))
    runners = {
        "eyes, alignment and name, 40 enrolled": (lambda face: forty.identify(*face), faces),
        "the same, 1,000 enrolled (random descriptors)": (lambda face: thousand.identify(*face), faces),
        "name alone, ORL": (lambda face: forty.decide(forty.similarities(face)), ours.split.test),
        "LBPH, ORL": (lbph.model.predict, crops.test),
    }
    times = {name: median_milliseconds({name: runner}, 200)[name] for name, runner in runners.items()}
    with tempfile.TemporaryDirectory() as folder:
        later = shutil.ignore_patterns("0[6-9].*", "10.*")
        shutil.copytree(data / "people/orl", Path(folder, "orl"), ignore=later)
        usage = measure(*SPARSECADE, "enroll", Path(folder, "orl"), "--crops", "--out", Path(folder, "people.bin"))
    rows = [[name, f"{time:.3f} ms"] for name, time in times.items()]
    rows.append(["LBPH / name alone", f"{times['LBPH, ORL'] / times['name alone, ORL']:.0f}x"])
    print_table(["", "time"], [*rows, ["`enroll --crops`, ORL's 200 photos", f"{usage.seconds:.1f} s"]])


def plot(data: Path, out: Path) -> None:
    """Groups selected on each set's own enrolment faces, the shipped ones, and random ones."""
    rng, counts = np.random.default_rng(0), [1, 2, 4, 8, 16, 32]
    chips, points = read_chips([data / CALTECH], 48)
    background = varied_people(chips, points, read_clutter(data / "backgrounds", 500, rng), 3, rng)
    splits = {"ORL": read_orl(data)[1], "NRC-IIT, single frames": read_nrc(data)[0]}

    def accuracy(split: Split, groups: np.ndarray) -> float:
        describer = fit_describer(background, groups, dimensions=min(len(groups) * BINS * 3 // 4, 384))
        return 100 * rank_1(Ours(split, describer), split.truth)

    figure = Figure((9, 3.4), layout="constrained")
    for axes, (title, split) in zip(figure.subplots(1, 2), splits.items(), strict=True):
        fewest = min(map(len, split.enrol))
        own = np.array([[faces[n * len(faces) // fewest] for n in range(fewest)] for faces in split.enrol])
        shipped = np.array(People.empty().describer.groups)
        random = [[accuracy(split, rng.permutation(dictionary())[:n]) for _ in range(5)] for n in counts]
        lines = {
            "selected on the enrolled people": [accuracy(split, select_groups(own, n)) for n in counts],
            "selected on the training faces (shipped)": [accuracy(split, shipped[:n]) for n in counts],
            "random: mean and range of 5": np.mean(random, axis=1),
        }
        for (name, line), colour in zip(lines.items(), ["C0", "C1", "grey"], strict=True):
            axes.plot(counts, line, "o-", color=colour, label=name)
        axes.fill_between(counts, np.min(random, axis=1), np.max(random, axis=1), color="grey", alpha=0.2, lw=0)
        axes.set(title=title, xscale="log", xlabel="groups", ylabel="rank-1, %", xticks=counts, xticklabels=counts)
        axes.minorticks_off()
        print_table([title, *map(str, counts)], ([name, *(f"{v:.1f}" for v in line)] for name, line in lines.items()))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(out)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--plot", type=Path, help="draw accuracy against the number of groups instead (2 minutes)")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        if arguments.plot:
            plot(arguments.data, arguments.plot)
        elif hasattr(cv2, "face"):
            eye_table(arguments.data)
            name_tables(arguments.data)
        else:
            sys.exit("LBPH needs opencv-contrib-python-headless. `make benchmark` installs it.")


if __name__ == "__main__":
    main()
