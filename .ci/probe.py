"""Print, as JSON, what the runtime finds on this CPU and the assembly of its kernels. `cpus.py` runs it.

python .ci/probe.py PHOTO.npy
"""

import json
import sys
from pathlib import Path

import numpy as np

from sparsecade import Detector
from sparsecade.detect.cascade.blocks import sum_blocks
from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.cascade.tiles import scan_tiles
from sparsecade.model.loading import shipped_names

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import oracle


def detections(detector: Detector, image: np.ndarray) -> list:
    return [(found.box, found.score) for found in detector.detect(image)]


def main() -> None:
    photo, grey = np.load(sys.argv[1]), oracle.texture(2, 151, 283)
    found = {name: detections(Detector.load(name, threshold=0), photo) for name in shipped_names()}
    for kind in ("table", "linear"):
        for coarse, fine in ((0, 3), (2, 0), (2, 2)):
            name = f"{coarse} coarse and {fine} fine {kind} layers"
            model = oracle.random_model(1, kinds=[kind], coarse=coarse, fine=fine, views=2)
            hits = Scanner(model.window, model.views).hits(grey, scales(model.window))
            windows = sorted(
                (*box, score) for box, score in zip(hits["box"].tolist(), hits["score"].tolist(), strict=True)
            )
            if windows != [hit[:5] for hit in oracle.scan(model, grey)]:
                sys.exit(f"{name}: the scan differs from the oracle")
            found[name] = detections(Detector(model, threshold=0, threads=2), photo[100:260, 150:430])
    assembly = {kernel.__name__: "\n".join(kernel.inspect_asm().values()) for kernel in (sum_blocks, scan_tiles)}
    json.dump({"found": found, "assembly": assembly}, sys.stdout)


if __name__ == "__main__":
    main()
