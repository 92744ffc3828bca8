"""From the cascade's hits to objects: each look scores and moves the best boxes so far, and suppression follows."""

import numpy as np

from sparsecade.detect.detector import Detector
from sparsecade.detect.proposals import MAX_PROPOSALS, SURROUND
from sparsecade.detect.verifier.looks import DISTINCT, MAX_AREAS, MAX_OBJECTS, USUAL_AREA
from sparsecade.detect.verifier.suppression import (
    AVERAGED_OVERLAP,
    LOGIT,
    MAX_SHIFT,
    MIN_LOGIT,
    MIN_SIDE,
    NESTED_AREA,
    NESTED_SHARE,
)
from sparsecade.model.verifier import BOX_OUTPUTS, Look
from sparsecade_export.graph.boxes import Edges, non_maximum_suppression, ranked_hits
from sparsecade_export.graph.builder import Value, arange, concat, constant, in_blocks, only_if, op, repeat, vector
from sparsecade_export.graph.networks import Planes, StoredNetwork, cut_crops, run_network

CROPS_AT_ONCE = 64  # bounds the memory, whatever the budget


def _proposals(hits: Value, classes: int) -> Value:
    """Candidates, best first: rows of centre, size, logit and a logit for each class."""
    hits = ranked_hits(hits)[:MAX_PROPOSALS]
    sizes = hits[:, 2:4]
    rows = concat(hits[:, :2] + sizes * 0.5, sizes / SURROUND, hits[:, 4:], axis=1)
    return op("Pad", rows, vector(0, 0, 0, classes))


def _keep_apart(candidates: Value, floor: float, overlap: float, count: Value | int) -> Value:
    candidates = candidates[: (candidates.along(1, LOGIT) >= floor).count()]
    return candidates[non_maximum_suppression(candidates, overlap, count)]


def _move(candidates: Value, outputs: Value, carry: float, image_size: Value) -> Value:
    """In 64 bits, as in the numba runtime: a box's last bit can tip a level of its next crop."""
    candidates, outputs, image_size = (each.cast(np.float64) for each in (candidates, outputs, image_size))
    shifts, sizes = outputs[:, 1:BOX_OUTPUTS].clip(-MAX_SHIFT, MAX_SHIFT), candidates[:, 2:4]
    centres = (candidates[:, :2] + shifts[:, :2] * sizes).at_least(0).at_most(image_size)
    logits = candidates[:, LOGIT:] * carry + concat(outputs[:, :1], outputs[:, BOX_OUTPUTS:], axis=1) * (1 - carry)
    return concat(centres, (sizes * op("Exp", shifts[:, 2:])).at_least(MIN_SIDE), logits, axis=1).cast(np.float32)


def _take_look(planes: Planes, stored: StoredNetwork, look: Look, candidates: Value) -> Value:
    """The best candidates after the look, best first. Each object that it finds pays for further boxes."""
    size, nothing = planes.levels.sides[0], candidates[:0]
    areas = ((size[0] * size[1]).cast(np.float64) / USUAL_AREA).at_least(1).at_most(MAX_AREAS)
    budget = (areas * look.budget).cast(np.int64)

    def look_at(boxes: Value) -> Value:
        outputs = run_network(stored, cut_crops(planes, boxes, stored.network))
        return _move(boxes, outputs, look.carry, size)

    def spend(done: Value, count: Value) -> list[Value]:
        waiting = _keep_apart(candidates, look.floor, look.overlap, count)[done.size() :]
        done = in_blocks("crops", waiting.size(), CROPS_AT_ONCE, lambda block: look_at(waiting[block]), done)
        done = done[done.along(1, LOGIT).argsort(descending=True)]
        earned = budget + _keep_apart(done, 0.0, DISTINCT, MAX_OBJECTS).size() * look.per_object
        return [done, earned * (done.size() >= count).cast(np.int64)]

    return repeat("look", lambda done, count: count > done.size(), spend, nothing, budget)[0]


def _probabilities(candidates: Value, dtype: type) -> Value:
    return op("Reciprocal", op("Exp", candidates.along(1, LOGIT).at_least(MIN_LOGIT).cast(dtype) * -1) + 1)


def _settle(candidates: Value, classes: Value, overlap: float) -> list[Value]:
    """The index of each object's best candidate, and its averaged centre and size."""
    edges, boxes, weights = Edges.from_centres(candidates), candidates[:, :4], _probabilities(candidates, np.float32)

    def take_first(waiting: Value, leaders: Value, means: Value) -> list[Value]:
        first = waiting[:1]
        own, others = edges.at(first), edges.at(waiting)
        shared, itself = own.intersection(others), waiting.equals(first)
        union, alike = own.area + others.area - shared, classes.take(waiting).equals(classes.take(first))
        nested = (shared > own.area.at_most(others.area) * NESTED_SHARE) & (own.area * NESTED_AREA > others.area)
        joins = itself | (shared > union * overlap) | (alike & nested)
        voters = waiting.compress(itself | (joins & (shared > union * AVERAGED_OVERLAP)))
        votes = weights.take(voters).unsqueeze(0)
        mean = (votes / op("ReduceSum", votes)) @ boxes[voters]
        return [waiting.compress(op("Not", joins)), concat(leaders, first), concat(means, mean)]

    start = arange(candidates.size()), constant([], np.int64), boxes[:0]
    return repeat("objects", lambda waiting, *_: waiting.size() > 0, take_first, *start)[1:]


def _objects(candidates: Value, detector: Detector, image_size: Value) -> Value:
    verifier = detector.model.verifier
    assert verifier
    classes = op("ArgMax", candidates[:, BOX_OUTPUTS:], dtype=np.int64, axis=1, keepdims=0)
    leaders, boxes = _settle(candidates, classes, verifier.overlap)
    best, classes, thresholds = candidates[leaders], classes[leaders], np.array(verifier.thresholds)
    certainty = op("ReduceMax", op("Softmax", best[:, BOX_OUTPUTS:], axis=1), axes=[1], keepdims=0)
    confidence = _probabilities(best, np.float64) * certainty.cast(np.float64)
    odds = constant(thresholds / (1 - thresholds), np.float64, "threshold_odds")[classes]
    scores = confidence / (confidence - (confidence - 1) * odds)

    centres, halves, widths = boxes[:, :2], boxes[:, 2:] * 0.5, op("Round", boxes.along(1, 2))
    starts = op("Floor", centres - halves + 0.5).at_least(0)
    stops = op("Floor", centres + halves + 0.5).at_most(image_size.cast(np.float32))
    parts = starts, stops - starts, scores.unsqueeze(1), classes.unsqueeze(1)
    rows = concat(*(part.cast(np.float64) for part in parts), axis=1)
    rows = rows[((widths >= (detector.min_size or 0)) & (widths <= (detector.max_size or np.inf))).nonzero()]
    return rows[rows.along(1, 4).argsort(descending=True)]


def verify(hits: Value, planes: Planes, networks: list[StoredNetwork], detector: Detector) -> Value:
    """Rows of x, y, width, height, score and class, surest first. There must be a hit."""
    assert detector.model.verifier
    candidates = _proposals(hits, len(detector.classes))
    for look in detector.model.verifier.looks:
        candidates = _take_look(planes, networks[look.network], look, candidates)
    size, nothing = planes.levels.sides[0], constant(np.empty((0, 6)), np.float64)
    return only_if("settle", candidates.size() > 0, lambda: _objects(candidates, detector, size), nothing)
