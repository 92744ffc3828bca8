"""The verifier of docs/format.md in plain numpy, with nothing computed lazily."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import oracle
from sparsecade.detect.boxes import intersection, iou
from sparsecade.detect.cascade.grid import STEPS, scales
from sparsecade.detect.proposals import MAX_PROPOSALS, PROPOSING_STEPS, SLACK, SURROUND
from sparsecade.detect.verifier.crops import SUBPIXELS, VARIANCE_FLOOR
from sparsecade.detect.verifier.looks import DISTINCT, MAX_AREAS, MAX_OBJECTS, USUAL_AREA
from sparsecade.detect.verifier.pyramid import MAX_STEP
from sparsecade.detect.verifier.suppression import AVERAGED_OVERLAP, MAX_SHIFT, MIN_SIDE, NESTED_AREA, NESTED_SHARE
from sparsecade.model.verifier import INPUT_ZERO, LEVELS_PER_UNIT, MAX_LEVEL


def in_channels(image, channels):
    """(height, width, channels)"""
    if image.ndim == 3 and channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return np.dstack([image] * channels) if image.ndim == 2 else image


def searched_scales(model, window, shape, min_size, max_size):
    low, high = 1, 2**20
    if sizes := model.sizes:
        whole, stretch = math.sqrt(shape[0] * shape[1]), math.sqrt(window[0] / window[1])
        low = min(sizes.pixels[0], sizes.shares[0] * whole) * stretch
        high = max(sizes.pixels[1], sizes.shares[1] * whole) * stretch
    smallest = min_size or (1 if max_size and max_size < 2 * low else low)
    largest = max_size or (2**20 if min_size and min_size > high / 2 else high)
    searched = scales(window, math.floor(smallest * SURROUND / SLACK), math.ceil(largest * SURROUND * SLACK))
    return [scale for scale in searched if scale % STEPS in PROPOSING_STEPS]


def propose(model, image, min_size=None, max_size=None):
    """Rows of centre, size and margin, best first."""
    grey, hits = in_channels(image, 1)[:, :, 0], []
    for window in dict.fromkeys(view.window or model.window for view in model.views):
        views = [view for view in model.views if (view.window or model.window) == window]
        searched = searched_scales(model, window, grey.shape, min_size, max_size)
        hits += oracle.scan_views(window, views, grey, searched, proposing=True)
    hits.sort(key=lambda hit: (-hit[5], hit[6], hit[1], hit[0]))
    rows = [(x + w / 2, y + h / 2, w / SURROUND, h / SURROUND, margin) for x, y, w, h, _, margin, _ in hits]
    return np.array(rows[:MAX_PROPOSALS], np.float32).reshape(-1, 5).astype(float)


def pyramid(image, channels):
    levels = [in_channels(image, channels).astype(int)]
    while min(levels[-1].shape[:2]) > 1:
        rows, columns = (side // 2 for side in levels[-1].shape[:2])
        blocks = levels[-1][: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, channels)
        levels.append((blocks.sum((1, 3)) + 2) // 4)
    return levels


def crop(levels, box, network):
    steps = box[2:4] * network.context / network.side
    level = sum(math.sqrt(steps.prod()) > MAX_STEP * 2**finer for finer in range(len(levels) - 1))
    pixels = levels[level]
    for axis, centre, step in zip((1, 0), box[:2], steps, strict=True):
        last = pixels.shape[axis] - 1
        places = np.clip((centre + (np.arange(network.side) + 0.5 - network.side / 2) * step) / 2**level - 0.5, 0, last)
        places = np.floor(places * SUBPIXELS + 0.5) / SUBPIXELS
        before = places.astype(int)
        share = np.expand_dims(places - before, (1 - axis, 2))
        pixels = pixels.take(before, axis) * (1 - share) + pixels.take(np.minimum(before + 1, last), axis) * share
    pixels = np.floor(pixels + 0.5)
    gain = LEVELS_PER_UNIT / np.sqrt(pixels.var() + VARIANCE_FLOOR)
    levels = np.float32(pixels) * np.float32(gain) + np.float32(INPUT_ZERO + 0.5 - pixels.mean() * gain)
    return np.floor(levels).clip(0, MAX_LEVEL).astype(int) - INPUT_ZERO


def run_network(network, values):
    for layer in network.convolutions:
        weights = np.frombuffer(layer.weights, np.int8).reshape(layer.size, layer.size, values.shape[2], -1)
        patches = sliding_window_view(values, (layer.size, layer.size), (0, 1))[:: layer.stride, :: layer.stride]
        sums = np.tensordot(patches, weights, [(3, 4, 2), (0, 1, 2)])
        gains = np.maximum(layer.scales, 1e-6)
        starts = np.round(np.array(layer.biases) * LEVELS_PER_UNIT / gains).clip(-(2**29), 2**29)
        values = np.round(np.float32(sums + starts) * np.float32(gains)).clip(0, MAX_LEVEL).astype(int)
    return (
        (np.float32(sums) * np.float32(layer.scales) / LEVELS_PER_UNIT + np.float32(layer.biases)).ravel().astype(float)
    )


def corner_boxes(candidates):
    return np.hstack([candidates[:, :2] - candidates[:, 2:4] / 2, candidates[:, 2:4]])


def suppress(candidates, floor, overlap, count):
    """Non-maximum suppression of candidates that are sorted, best first."""
    waiting, kept = np.flatnonzero(candidates[:, 4] >= floor), []
    boxes = corner_boxes(candidates)
    while len(waiting) and len(kept) < count:
        kept.append(waiting[0])
        waiting = waiting[1:][iou(boxes[waiting[:1]], boxes[waiting[1:]])[0] <= overlap + 1e-9]
    return candidates[kept]


def look_at(verifier, look, levels, candidate):
    network = verifier.networks[look.network]
    outputs = run_network(network, crop(levels, candidate, network))
    shifts, logits = np.clip(outputs[1:5], -MAX_SHIFT, MAX_SHIFT), np.delete(outputs, range(1, 5))
    centre = np.clip(candidate[:2] + shifts[:2] * candidate[2:4], 0, levels[0].shape[1::-1])
    size = np.maximum(candidate[2:4] * np.exp(shifts[2:]), MIN_SIDE)
    before = np.pad(candidate[4:], (0, len(logits) - len(candidate[4:])))
    return np.float32([*centre, *size, *(look.carry * before + (1 - look.carry) * logits)]).tolist()


def take_look(verifier, look, levels, candidates):
    budget = int(look.budget * np.clip(levels[0][:, :, 0].size / USUAL_AREA, 1, MAX_AREAS))
    seen, count = [], budget
    while True:
        for candidate in suppress(candidates, look.floor, look.overlap, count)[len(seen) :]:
            seen.append(look_at(verifier, look, levels, candidate))
        done = np.array(sorted(seen, key=lambda row: -row[4])).reshape(-1, 5 + len(verifier.thresholds))
        earned = budget + look.per_object * len(suppress(done, 0, DISTINCT, MAX_OBJECTS))
        if len(done) < count or earned <= count:
            return done
        count = earned


def settle(candidates, overlap):
    """Rows of centre, size, confidence and class."""
    boxes, area = corner_boxes(candidates), candidates[:, 2] * candidates[:, 3]
    overlaps, nested = iou(boxes, boxes), intersection(boxes, boxes) > NESTED_SHARE * np.minimum.outer(area, area)
    nested &= area < NESTED_AREA * area[:, None]
    classes, probability = candidates[:, 5:].argmax(axis=1), 1 / (1 + np.exp(-np.maximum(candidates[:, 4], -30)))
    waiting, objects = np.arange(len(candidates)), []
    while len(waiting):
        first, rest = waiting[0], waiting[1:]
        joins = (overlaps[first, rest] > overlap) | (nested[first, rest] & (classes[rest] == classes[first]))
        voters = [first, *rest[joins & (overlaps[first, rest] > AVERAGED_OVERLAP)]]
        box = np.average(candidates[voters, :4], axis=0, weights=probability[voters])
        certainty = 1 / np.exp(candidates[first, 5:] - candidates[first, 5:].max()).sum()
        objects.append([*box, probability[first] * certainty, classes[first]])
        waiting = rest[~joins]
    return np.array(objects).reshape(-1, 6)


def detect(model, image, min_size=None, max_size=None):
    """Triples of box, score and label, surest first."""
    verifier, found = model.verifier, []
    levels, candidates = pyramid(image, verifier.channels), propose(model, image, min_size, max_size)
    for look in verifier.looks:
        candidates = take_look(verifier, look, levels, candidates)
    for x, y, width, height, confidence, kind in settle(candidates, verifier.overlap):
        if (min_size or 0) <= round(width) <= (max_size or math.inf):
            edges = np.floor(np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) + 0.5)
            left, top, right, bottom = np.clip(edges, 0, image.shape[1::-1] * 2).astype(int).tolist()
            threshold = verifier.thresholds[int(kind)]
            score = confidence / (confidence + (1 - confidence) * threshold / (1 - threshold))
            found.append(((left, top, right - left, bottom - top), score, model.classes[int(kind)]))
    return sorted(found, key=lambda each: -each[1])


def agree(found, expected):
    """Whether two lists of box, score and label are the same but for rounding, which differs in `exp`."""
    return len(found) == len(expected) and all(
        any(
            np.abs(np.subtract(box, other)).max() <= 1 and abs(score - other_score) < 1e-3 and label == other_label
            for other, other_score, other_label in found
        )
        for box, score, label in expected
    )
