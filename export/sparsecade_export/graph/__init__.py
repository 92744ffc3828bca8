"""The scan of docs/format.md as one graph of standard ONNX operators.

An image goes through `atlas`, `cascades` (which runs `layers`) and `grouping`. `weights` stores the model.
"""

import numpy as np
import onnx

from sparsecade.model.schema import Model
from sparsecade_export.graph.atlas import build_atlas
from sparsecade_export.graph.builder import Graph
from sparsecade_export.graph.cascades import find_hits
from sparsecade_export.graph.grouping import group


def detector_graph(model: Model, scales: range, threshold: float) -> onnx.GraphProto:
    """The graph from `image` to `boxes` and `scores`."""
    with Graph("sparsecade") as graph:
        image = graph.input(
            "image", np.uint8, ["height", "width"], "Grey pixels, 0 to 255, row by row. Any size; no batch axis."
        )
        hits = find_hits(model, scales, build_atlas(image, model.window, scales))
        boxes, scores = group(hits, image, model, threshold)
        graph.output("boxes", boxes, ["n", 4], "x, y, width and height of each object, in whole pixels of the image.")
        graph.output("scores", scores, ["n"], f"From {threshold:g} to 1, surest first. One for each box.")
    return graph.proto
