"""Tracks and counts on the two labelled clips: IDF1 and id switches beside ByteTrack, entries, and crossings.

python benchmarks/tracking.py DATA_FOLDER [--face NAME|FILE] [--person NAME|FILE|FastestDet] [--only CLIP]

Both trackers get the same detections: a full scan of each frame, down to half the threshold. ByteTrack and the metrics
are those of the `trackers` package. It runs with its defaults and with our threshold and lifetime, and its better IDF1
counts. Each is scored on every box that it gives an id, and a box on one to ignore counts for nothing. The rows with
motion score what `Watcher.update` returns, which leaves out boxes under the threshold.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import supervision
from trackers import ByteTrackTracker
from trackers.eval import compute_clear_metrics, compute_identity_metrics

from common import SMALLEST_FACE, frames, parser_for, print_table
from peers import FASTEST_DET, peer
from sparsecade import Detection, Detector, Watcher
from sparsecade.detect.boxes import iou
from sparsecade.detect.detections import PERSON, Detections
from sparsecade.model.schema import DEFAULT_THRESHOLD
from sparsecade.video.lines import Line, LineCounter
from sparsecade.video.search import FOLLOW_SHARE
from sparsecade.video.tracks import LIFETIME, Tracker

MIDDLE = Line("middle", [(0.5, 0), (0.5, 1)])
WEAKEST = FOLLOW_SHARE * DEFAULT_THRESHOLD
IGNORED_OVERLAP = 0.25
CLIPS = {"corridor": ("corridor.mp4", 30, (30, 3, 2, 1)), "walkway": ("walkway.avi", 10, (10, 2))}  # its rate, and ours

Boxes = np.ndarray  # (n, 5): x, y, width, height and id, which is -1 on a box to ignore
Step = Callable[[np.ndarray, Detections, float], Boxes]


class Runner(NamedTuple):
    name: str
    fps: int
    step: Step
    counts: dict | None = None


def read_truth(path: Path) -> dict[int, Boxes]:
    coco, rows = json.loads(path.read_bytes()), defaultdict(list)
    frame = {image["id"]: image["frame"] for image in coco["images"]}
    for each in coco["annotations"]:
        rows[frame[each["image_id"]]].append([*each["bbox"], -1 if each["iscrowd"] else each["track"]])
    return {index: as_boxes(rows[index]) for index in frame.values()}


def as_boxes(rows: Sequence[Sequence[float]]) -> Boxes:
    return np.array(rows, float).reshape(-1, 5)


def our_tracker(fps: int) -> Runner:
    tracker, counter = Tracker(DEFAULT_THRESHOLD, itertools.count(1)), LineCounter([MIDDLE])

    def step(image: np.ndarray, found: Detections, seconds: float) -> Boxes:
        tracker.update(image, found, seconds)
        counter.update(tracker.all, tracker.left, image.shape[1], image.shape[0])
        return as_boxes([[*track.box, track.id] for track in tracker.all if track.id and track.seen == seconds])

    return Runner("sparsecade", fps, step, counter.counts)


def our_watcher(detector: Detector, fps: int) -> Runner:
    watcher = Watcher(detector, lines=[MIDDLE])

    def step(image: np.ndarray, _: Detections, seconds: float) -> Boxes:
        return as_boxes([[*each.box, each.track] for each in watcher.update(image, seconds) if each.track])

    return Runner("sparsecade, with motion", fps, step, watcher.counts)


def byte_tracks(fps: int) -> Iterator[Runner]:
    matched = {
        "lost_track_buffer": round(30 * LIFETIME),  # in frames at 30 a second
        "track_activation_threshold": DEFAULT_THRESHOLD,
        "high_conf_det_threshold": DEFAULT_THRESHOLD,
    }
    for settings in ({}, matched):
        tracker = ByteTrackTracker(frame_rate=fps, **settings)

        def step(_: np.ndarray, found: Detections, __: float, tracker: ByteTrackTracker = tracker) -> Boxes:
            corners = supervision.xywh_to_xyxy(found.boxes.astype(float))
            tracked = tracker.update(supervision.Detections(corners, confidence=found.scores))
            return np.column_stack([supervision.xyxy_to_xywh(tracked.xyxy), tracked.tracker_id])[
                tracked.tracker_id >= 0
            ]

        yield Runner("ByteTrack", fps, step)


def score(results: Sequence[tuple[Boxes, Boxes]]) -> tuple[float, int, int]:
    """IDF1, id switches and the number of ids, for each frame's labels and tracks."""
    labelled, tracked, overlaps = [], [], []
    for truth, found in results:
        overlap, real = iou(truth, found), truth[:, 4] >= 0
        counted = (overlap[real] >= 0.5).any(axis=0) | ~(overlap[~real] >= IGNORED_OVERLAP).any(axis=0)
        labelled.append(truth[real, 4].astype(int))
        tracked.append(found[counted, 4].astype(int))
        overlaps.append(overlap[real][:, counted])
    return (
        compute_identity_metrics(labelled, tracked, overlaps)["IDF1"],
        compute_clear_metrics(labelled, tracked, overlaps)["IDSW"],
        len({number for _, found in results for number in found[:, 4]}),
    )


def clip_rows(data: Path, clip: str, model: str) -> Iterator[list[object]]:
    file, clip_fps, rates = CLIPS[clip]
    runners = [runner for fps in rates for runner in (our_tracker(fps), *byte_tracks(fps))]
    if model == FASTEST_DET:
        detect, colour = peer(model, data, low_threshold=True), True

        def find(image: np.ndarray) -> Detections:
            strong = [each for each in detect(image) if each.score >= WEAKEST]
            return Detections.of(Detection(each.box, each.score, label=PERSON) for each in strong)
    else:
        detector = Detector.load(model, min_size=SMALLEST_FACE if clip == "corridor" else None)
        runners, colour = runners + [our_watcher(detector, fps) for fps in rates], detector.needs_colour

        def find(image: np.ndarray) -> Detections:
            return detector.find(image, threshold=WEAKEST)

    truth = read_truth(data / "video" / f"{clip}.json")
    results: list[list[tuple[Boxes, Boxes]]] = [[] for _ in runners]
    for index, image in enumerate(frames(data / "video" / file)):
        image = image if colour else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        found = find(image)
        for runner, result in zip(runners, results, strict=True):
            if index % (clip_fps // runner.fps) == 0:
                result.append((truth[index], runner.step(image, found, index / clip_fps)))
    scored = zip(runners, map(score, results), strict=True)
    for _, rivals in itertools.groupby(scored, lambda each: (each[0].name, each[0].fps)):
        runner, (idf1, switches, ids) = max(rivals, key=lambda each: each[1][0])
        crossings = ""
        if clip == "walkway" and runner.counts is not None:
            totals = [sum(n for key, n in runner.counts.items() if key[1] == way) for way in MIDDLE.directions]
            crossings = "{} left, {} right".format(*totals)
        yield [clip, runner.fps, runner.name, f"{idf1:.3f}", switches, ids, crossings]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--face", default="face", help="the model for the corridor")
    parser.add_argument("--person", default="person", help="the model for the walkway")
    parser.add_argument("--only", choices=CLIPS)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    models = {"corridor": options.face, "walkway": options.person}
    print(
        "The corridor shows 24 people. The walkway has 19 tracks, which cross its middle 18 times left and 14 right.\n"
    )
    print_table(
        ["clip", "frames a second", "tracker", "IDF1", "id switches", "tracks entered", "crossings"],
        (
            row
            for clip in ([options.only] if options.only else CLIPS)
            for row in clip_rows(options.data, clip, models[clip])
        ),
    )


if __name__ == "__main__":
    main()
