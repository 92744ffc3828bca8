"""Models with a verifier that need no training: random ones, and one written out to find bright squares."""

import numpy as np
from msgspec.structs import replace

from oracle import random_model, texture
from sparsecade.model.schema import LinearLayer, Sizes, View
from sparsecade.model.verifier import BOX_OUTPUTS, Convolution, Look, Network, Verifier

SQUARE = 16  # the side of a square's box, of which the middle half is bright


def convolution(weights, biases, stride=1):
    """From floats by row, column, input and output."""
    scales = np.maximum(np.abs(weights).max(axis=(0, 1, 2)), 1e-6) / 127
    steps = np.round(weights / scales).astype(np.int8).tobytes()
    return Convolution(size=len(weights), stride=stride, weights=steps, scales=scales.tolist(), biases=list(biases))


def random_network(rng, channels, classes, side=None):
    """Of one to four convolutions, with any sizes, strides and numbers of channels."""
    side = left = side or int(rng.integers(4, 20))
    layers = []
    for _ in range(rng.integers(0, 4)):
        size, stride, outputs = map(int, rng.integers((1, 1 + (left > 40), 3), (min(left, 4) + 1, 4, 40)))
        weights = rng.normal(0, np.sqrt(2 / channels) / size, (size, size, channels, outputs))
        layers.append(convolution(weights, rng.normal(0, 0.1, outputs).tolist(), stride))
        left, channels = (left - size) // stride + 1, outputs
    spreads = np.array([1, 0.15, 0.15, 0.15, 0.15] + [1] * classes) / np.sqrt(channels) / left
    weights = rng.normal(0, spreads, (left, left, channels, BOX_OUTPUTS + classes))
    layers.append(convolution(weights, [0.2] + [0.0] * (BOX_OUTPUTS + classes - 1)))
    return Network(side=side, context=round(rng.uniform(1, 2), 3), convolutions=layers)


def random_verifier(rng, channels, classes):
    return Verifier(
        channels=channels,
        networks=[random_network(rng, channels, classes) for _ in range(2)],
        looks=[
            Look(network=0, floor=0.05, overlap=0.45, budget=14, per_object=2, carry=0.1),
            Look(network=1, floor=-2.0, overlap=0.55, budget=5, per_object=2, carry=0.0),
            Look(network=1, floor=-3.0, overlap=0.8, budget=9, per_object=1, carry=0.3),
        ],
        overlap=0.4,
        thresholds=rng.uniform(0.2, 0.8, classes).round(2).tolist(),
    )


def random_verified_model(seed, channels=3, classes=3, windows=((12, 10),), fine=0, sizes=None):
    """A view for each window, of which all but the first are mirrored."""
    views = [
        replace(random_model(seed + index, window, fine=fine).views[0], window=window, mirrored=index > 0)
        for index, window in enumerate(windows)
    ]
    return replace(
        random_model(seed, windows[0]),
        version=2,
        classes=tuple(f"class {index}" for index in range(classes)),
        views=views,
        sizes=sizes,
        verifier=random_verifier(np.random.default_rng(seed), channels, classes),
    )


def picture(seed, height, width, channels=3):
    if channels == 1:
        return texture(seed, height, width)
    return np.dstack([texture(seed + channel, height, width) for channel in range(3)])


def squares_model():
    """The logit is the crop's middle less its border, and a box moves towards the centre of brightness."""
    layer = LinearLayer(
        coarse=True, bias=0.0, threshold=1.5, features=[("3h", 1, 4, 6, 12), ("3v", 4, 1, 12, 6)], weights=[-1.0, -1.0]
    )
    y, x = np.indices((8, 8)) - 3.5
    weights = np.zeros((8, 8, 1, BOX_OUTPUTS + 1))
    weights[:, :, 0, :3] = np.dstack([np.where(np.maximum(abs(x), abs(y)) < 2, 0.6, -0.2), x / 80, y / 80])
    network = Network(side=8, context=2.0, convolutions=[convolution(weights, [-9.0, 0.0, 0.0, 0.0, 0.0, 0.0])])
    looks = [
        Look(network=0, floor=0.0, overlap=0.5, budget=30, per_object=6, carry=0.0),
        Look(network=0, floor=-4.0, overlap=0.5, budget=6, per_object=2, carry=0.0),
    ]
    verifier = Verifier(channels=1, networks=[network], looks=looks, overlap=0.4, thresholds=[0.5])
    fields = {"views": [View(layers=[layer])], "sizes": Sizes(pixels=(14, 18), shares=(0.03, 0.03))}
    return replace(random_model(0, (20, 20)), version=2, classes=("square",), verifier=verifier, **fields)


def squares(corners, height, width):
    """A dark, noisy image with a bright square in the box at each corner."""
    image = np.random.default_rng(0).integers(40, 50, (height, width), np.uint8)
    for x, y in corners:
        image[y + SQUARE // 4 :, x + SQUARE // 4 :][: SQUARE // 2, : SQUARE // 2] += 150
    return image
