"""How near the scan of a corridor frame by `face-cascade` comes to the least time that its work could take.

python benchmarks/floor.py DATA_FOLDER

The floor has two parts. Bytes: the frame is read once, and each lattice point's three integral values are written
once, at the speed of a plain copy. Lanes: each window needs the features of the layers that it reaches, at the speed
that the kernel has when none of its lanes is idle.
"""

import numpy as np
from msgspec.structs import replace

from common import frames, median_milliseconds, parser_for, print_table
from sparsecade import Detector
from sparsecade.detect.cascade.grid import CELL, STEPS, scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.model.loading import load_model
from sparsecade.model.schema import Layer, View

PROBE = 6  # the layer that is timed with every lane busy


def main() -> None:
    clip = list(frames(parser_for(__doc__).parse_args().data / "video/corridor.mp4", 16))
    model = load_model("face-cascade")
    layers, sizes = model.views[0].layers, scales(model.window)

    def scan(some: list[Layer]):
        scanner = Scanner(model.window, [View(layers=some)])
        return lambda image: scanner.hits(image, sizes)

    def reaching(index: int) -> float:
        hits = scan(layers[:index])
        whole_cells = not layers[index].coarse and layers[index - 1].coarse
        return float(np.median([len(hits(frame)) for frame in clip])) * (CELL**2 if whole_cells else 1)

    features = sum(reaching(index) * len(layer.features) for index, layer in enumerate(layers))
    points = sum(clip[0].size / 3 / 4**octave for octave in range(sizes.stop // STEPS))
    moved = int(clip[0].size + 3 * 4 * points)

    noise = [np.random.default_rng(0).integers(0, 256, clip[0].shape, np.uint8)]  # no window of it is flat
    passing, closed = replace(layers[0], threshold=-1e6), replace(layers[0], threshold=1e6)
    source, target = np.ones(moved // 2, np.uint8), np.ones(moved // 2, np.uint8)
    times = median_milliseconds(
        {
            "copy": (lambda _: np.copyto(target, source), clip),
            "without": (scan([passing, closed]), noise),
            "with": (scan([passing, replace(layers[PROBE], threshold=-1e6), closed]), noise),
            "detect": (Detector(model).detect, clip),
        },
        len(clip),
    )
    per_feature = (times["with"] - times["without"]) / (len(scan([])(noise[0])) * len(layers[PROBE].features))
    floor = times["copy"] + features * per_feature
    print_table(
        ["a 640x480 frame, `face-cascade`", "amount", "ms"],
        [
            ["bytes read and written", f"{moved / 1e6:.1f} MB", f"{times['copy']:.2f}"],
            ["features on live windows", f"{features / 1e6:.2f} million", f"{features * per_feature:.2f}"],
            ["floor", "", f"{floor:.2f}"],
            ["measured", f"{times['detect'] / floor:.1f}x the floor", f"{times['detect']:.2f}"],
        ],
    )
    print("The gap is mostly idle lanes beside live ones, the overlap between tiles, and normalising.")


if __name__ == "__main__":
    main()
