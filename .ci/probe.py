"""Print, as JSON, what the runtime finds on this CPU and the assembly of its kernels. `cpus.py` runs it.

python .ci/probe.py PHOTO.npy
"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np

from sparsecade import Detector
from sparsecade.detect.cascade.blocks import sum_blocks
from sparsecade.detect.cascade.grid import scales
from sparsecade.detect.cascade.scanner import Scanner
from sparsecade.detect.cascade.tiles import scan_tiles
from sparsecade.detect.verifier.looks import look_within_budget
from sparsecade.model.loading import shipped_names

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import oracle
import verifier_oracle
from verifier_models import picture, random_verified_model


def detections(detector: Detector, image: np.ndarray) -> list:
    return [(found.box, found.score, found.label) for found in detector.detect(image)]


def random_verifiers() -> dict[str, list]:
    """Each is held against the oracle on this CPU."""
    found = {}
    for channels, image_channels in itertools.product((1, 3), repeat=2):
        name = f"a verifier of {channels} channels on an image of {image_channels}"
        model = random_verified_model(0, channels, windows=[(12, 10), (9, 20)])
        image = picture(2, 91, 123, image_channels)
        found[name] = detections(Detector(model, threshold=0), image)
        if not verifier_oracle.agree(found[name], verifier_oracle.detect(model, image)):
            sys.exit(f"{name} differs from the oracle")
    return found


def main() -> None:
    photo, grey = np.load(sys.argv[1]), oracle.texture(2, 151, 283)
    found, verified = {}, random_verifiers()
    for name in shipped_names():
        detector = Detector.load(name, threshold=0)
        (verified if detector.model.verifier else found)[name] = detections(detector, photo)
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
    kernels = sum_blocks, scan_tiles, look_within_budget
    assembly = {kernel.__name__: "\n".join(kernel.inspect_asm().values()) for kernel in kernels}
    json.dump({"found": found, "verified": verified, "assembly": assembly}, sys.stdout)


if __name__ == "__main__":
    main()
