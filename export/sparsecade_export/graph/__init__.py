"""The detector of docs/format.md as one graph of standard ONNX operators.

An image goes through `pyramid`, `atlas` and `cascades` (which runs `layers`). The hits then go to `grouping`, or to
the verifier's `looks` (which run `networks`). `search` says which scales to scan, and `weights` stores the cascades.
"""

import numpy as np
import onnx

from sparsecade.detect.detector import Detector
from sparsecade_export.graph.builder import Graph, Value, constant, only_if, op
from sparsecade_export.graph.cascades import find_hits
from sparsecade_export.graph.grouping import group
from sparsecade_export.graph.looks import verify
from sparsecade_export.graph.networks import planes_of, store_networks
from sparsecade_export.graph.pyramid import grey_of, levels_of
from sparsecade_export.graph.search import search_of


def _detections(detector: Detector, image: Value) -> Value:
    """Rows of x, y, width, height, score and class, surest first."""
    model, levels = detector.model, levels_of(image)
    planes = op("Transpose", image, perm=[2, 0, 1]) if detector.needs_colour else None
    hits = find_hits(model, search_of(detector), grey_of(planes) if planes else image, levels)
    networks = store_networks(model.verifier) if model.verifier else None

    def decide() -> Value:
        if not networks:
            return group(hits, levels.sides[0], model)
        channels = [planes[channel] for channel in range(3)] if planes else [image]
        return verify(hits, planes_of(channels, levels), networks, detector)

    return only_if("decide", hits.size() > 0, decide, constant(np.empty((0, 6)), np.float64))


def detector_graph(detector: Detector) -> onnx.GraphProto:
    """The graph from `image` to `boxes`, `scores` and `labels`."""
    with Graph("sparsecade") as graph:
        pixels, channels = ("Blue, green and red", [3]) if detector.needs_colour else ("Grey pixels", [])
        meaning = f"{pixels}, 0 to 255, row by row. Any size; no batch axis."
        rows = _detections(detector, graph.input("image", np.uint8, ["height", "width", *channels], meaning))
        rows = rows[(rows.along(1, 4) >= detector.threshold).nonzero()]
        boxes, scores, labels = rows[:, :4].cast(np.float32), rows.along(1, 4), rows.along(1, 5)
        graph.output("boxes", boxes, ["n", 4], "x, y, width and height of each object, in whole pixels of the image.")
        graph.output("scores", scores.cast(np.float32), ["n"], f"From {detector.threshold:g} to 1, surest first.")
        graph.output("labels", labels.cast(np.int64), ["n"], "Each object's place in the metadata's `classes`.")
    return graph.proto
