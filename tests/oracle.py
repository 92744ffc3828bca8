"""The scan of docs/format.md in plain numpy, on one 64-bit integral image, and random models to run it with."""

import numpy as np

from sparsecade.detect.boxes import intersection, iou
from sparsecade.detect.cascade.grid import OVERHANGING_LONG_SIDE, RATIOS, STEPS, lattice_windows, scales
from sparsecade.detect.cascade.terms import layer_terms
from sparsecade.model.features import CELLS
from sparsecade.model.schema import LinearLayer, Model, TableLayer, View, feature_list

f32 = np.float32
PAD = 8


def integral(values):
    return np.pad(np.pad(values, PAD, "edge").astype(np.int64).cumsum(0).cumsum(1), ((1, 0), (1, 0)))


def run_layers(layers, window, step, mirrored, sums, squares, unit, x, y, score):
    """The indices and scores of the windows at (x, y) that pass."""
    w, h = lattice_windows(window)[step]
    x, y = x + PAD, y + PAD

    def total(table):
        return (table[y, x] - table[y, x + w] - table[y + h, x] + table[y + h, x + w]).astype(f32)

    mean = total(sums) * f32(1 / unit**2) * f32(1 / (w * h))
    variance = total(squares) * f32(1 / (w * h)) - mean * mean
    inverse = f32(1 / unit**2) / np.sqrt(np.maximum(variance, f32(16)))
    alive = variance >= 4
    for layer in layers:
        terms = layer_terms(layer, window, RATIOS[step], mirrored=mirrored)
        values = (sums[y[:, None, None] + terms.taps.y, x[:, None, None] + terms.taps.x] * terms.taps.weight).sum(2)
        levels = np.clip(values.astype(f32) * inverse[:, None] * terms.gain + terms.offset, terms.low, terms.high)
        levels = levels.astype(np.int64)
        if isinstance(layer, TableLayer):
            levels = np.array(layer.weights)[np.arange(len(layer.weights)), levels]
        score = score * f32(layer.carry) + levels.sum(1).astype(f32) * f32(terms.scale) + f32(layer.bias)
        alive &= score >= f32(layer.threshold)
    return np.flatnonzero(alive), score[alive]


def scan(model, grey, min_size=None, max_size=None):
    """Rows of x, y, w, h, score, margin and scale, sorted."""
    return scan_views(model.window, model.views, grey, scales(model.window, min_size, max_size))


def scan_views(window, views, grey, searched, proposing=False):
    """The same for views of one window, at the given scales."""
    hits = []
    for scale in searched:
        step, unit = scale % STEPS, 2 ** (scale // STEPS)
        w, h = lattice_windows(window)[step]
        rows, columns = grey.shape[0] // unit, grey.shape[1] // unit
        across, down = (8 if side >= (OVERHANGING_LONG_SIDE if proposing else 24) else 4 for side in (w, h))
        if w > columns + proposing * across or h > rows + proposing * down:
            continue
        blocks = grey[: rows * unit, : columns * unit].reshape(rows, unit, columns, unit).sum((1, 3))
        lattice = integral(blocks), integral((blocks.astype(f32) * f32(1 / unit**2)) ** 2), unit
        for view in views:
            coarse, fine = ([layer for layer in view.layers if layer.coarse == kind] for kind in (True, False))
            for mirrored in {False, view.mirrored}:
                y, x = np.mgrid[-down : rows - h + down - 2 : 4, -across : columns - w + across - 2 : 4].reshape(2, -1)
                score, anchor = np.zeros(len(x), f32), 1 if mirrored else 2
                if coarse:
                    kept, score = run_layers(coarse, window, step, mirrored, *lattice, x + anchor, y + 2, score)
                    x, y = x[kept], y[kept]
                if fine:
                    x, y = (x[:, None] + np.arange(16) % 4).ravel(), (y[:, None] + np.arange(16) // 4).ravel()
                    kept, score = run_layers(fine, window, step, mirrored, *lattice, x, y, score.repeat(16))
                    x, y = x[kept], y[kept]
                else:
                    x, y = x + anchor, y + 2
                margin = (score - f32(view.layers[-1].threshold)) * f32(view.weight) + f32(2**-10)
                for row in zip(x.tolist(), y.tolist(), score.tolist(), margin.tolist(), strict=True):
                    hits.append((row[0] * unit, row[1] * unit, w * unit, h * unit, row[2], min(row[3], 2**20), scale))
    return sorted(hits)


def detect(model, grey, **sizes):
    """Pairs of box and score, surest first."""
    hits = np.array(sorted(scan(model, grey, **sizes), key=lambda hit: (-hit[5], hit[6], hit[1], hit[0])))
    groups = []
    while len(hits):
        joins = iou(hits[:1], hits)[0] > 0.3
        members, hits = hits[joins], hits[~joins]
        if len(members) >= model.min_hits:
            box = np.floor(np.average(members[:, :4], axis=0, weights=members[:, 5]) + 0.5)
            low, high = np.maximum(box[:2], 0), np.minimum(box[:2] + box[2:], grey.shape[::-1])
            groups.append([*low, *(high - low), members[:, 5].sum()])
    groups = np.array(sorted(groups, key=lambda row: -row[4])).reshape(-1, 5)
    area = groups[:, 2] * groups[:, 3]
    beaten = np.tril(intersection(groups, groups) > 0.5 * np.minimum.outer(area, area), -1).any(axis=1)
    return [(tuple(map(int, row[:4])), row[4] / (row[4] + model.halfway)) for row in groups[~beaten]]


def random_layer(rng, window, kind, coarse):
    """A layer that passes roughly a third of the windows of a textured image."""
    count = int(rng.integers(1, 9))
    kinds = rng.integers(0, 5, count)
    cell = rng.integers(1, np.array(window) // CELLS[kinds] + 1)
    corner = rng.integers(0, window - cell * CELLS[kinds] + 1)
    features = feature_list(np.column_stack([kinds, corner, cell]))
    common = {"coarse": coarse, "carry": 0.3, "bias": 0.1, "threshold": 0.3, "features": features}
    if kind == "linear":
        return LinearLayer(weights=rng.normal(size=count).tolist(), **common)
    ranges = list(zip(rng.uniform(-2, -0.1, count).tolist(), rng.uniform(0.1, 2, count).tolist(), strict=True))
    return TableLayer(scale=0.005, ranges=ranges, weights=rng.integers(-128, 128, (count, 16)).tolist(), **common)


def random_model(seed, window=(12, 10), kinds=("table", "linear"), coarse=2, fine=2, views=1):
    rng = np.random.default_rng(seed)
    cascades = [
        View(
            mirrored=index > 0,
            weight=1 / (index + 1),
            layers=[random_layer(rng, window, rng.choice(kinds), n < coarse) for n in range(coarse + fine)],
        )
        for index in range(views)
    ]
    return Model(format="sparsecade", version=1, window=window, min_hits=2, halfway=3.0, training=[], views=cascades)


def texture(seed, height, width):
    """Blotches and noise, with one flat corner."""
    rng = np.random.default_rng(seed)
    blotches = rng.integers(0, 200, (height // 5 + 1, width // 5 + 1)).repeat(5, 0).repeat(5, 1)[:height, :width]
    image = (blotches + rng.integers(0, 56, (height, width))).astype(np.uint8)
    image[: height // 4, : width // 4] = 255
    return image
