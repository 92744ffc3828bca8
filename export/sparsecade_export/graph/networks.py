"""The crops of boxes, and the verifier's networks that judge them."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.verifier.crops import SUBPIXELS, VARIANCE_FLOOR
from sparsecade.detect.verifier.pyramid import MAX_STEP
from sparsecade.model.verifier import INPUT_ZERO, LEVELS_PER_UNIT, MAX_LEVEL, Network, Verifier
from sparsecade_export.graph.builder import Value, concat, constant, op, vector
from sparsecade_export.graph.pyramid import UNITS, Levels, rounded_pyramid

NETWORKS = "network_weights"  # the tensor with the bytes of every convolution, in the model's order


class Planes(NamedTuple):
    """The image as the networks see it."""

    pyramids: list[Value]  # one for each channel
    levels: Levels


class StoredNetwork(NamedTuple):
    """A network, with the weights of each convolution in the graph."""

    network: Network
    kernels: list[Value]


def planes_of(channels: list[Value], levels: Levels) -> Planes:
    """From the bytes of each channel."""
    return Planes([rounded_pyramid(plane, levels.depth) for plane in channels], levels)


def store_networks(verifier: Verifier) -> list[StoredNetwork]:
    """The weights are one tensor in the file. A runtime takes it apart once, when it folds constants."""
    data = b"".join(layer.weights for network in verifier.networks for layer in network.convolutions)
    weights, start, stored = constant(np.frombuffer(data, np.int8), np.int8, NETWORKS), 0, []
    for network in verifier.networks:
        kernels = []
        for layer in network.convolutions:
            steps = weights[start : (start := start + len(layer.weights))]
            kernel = steps.reshape(layer.size, layer.size, -1, len(layer.scales))
            kernels.append(op("Transpose", kernel, perm=[3, 2, 0, 1]))
        stored.append(StoredNetwork(network, kernels))
    return stored


def _blend(first: Value, second: Value, share: Value) -> Value:
    return first + (second - first) * share


def cut_crops(planes: Planes, boxes: Value, network: Network) -> Value:
    """Crops as levels, (boxes, channels, side, side), around rows that start with a centre and a size."""
    side, levels = network.side, planes.levels
    steps = boxes[:, 2:4].cast(np.float64) * network.context / side
    level = (op("Sqrt", steps[:, :1] * steps[:, 1:]) > MAX_STEP * UNITS).count(axis=1).at_most(levels.depth - 1)
    sides = levels.sides[level].unsqueeze(2)
    places = boxes[:, :2].cast(np.float64).unsqueeze(2) + steps.unsqueeze(2) * (np.arange(side) + 0.5 - side / 2)
    places = places * constant(1 / UNITS[:, None, None], np.float64)[level] - 0.5
    places = places.at_least(0).at_most((sides - 1).cast(np.float64))  # (boxes, x and y, side)
    places = (places * SUBPIXELS + 0.5).cast(np.int32).cast(np.float32) / SUBPIXELS
    before = places.cast(np.int32)
    after, shares = (before + 1).at_most(sides - 1), places - before.cast(np.float32)

    start, width = levels.starts[level].reshape(-1, 1, 1), sides[:, :1]
    rows = [(each[:, 1:] * width + start).reshape(-1, side, 1) for each in (before, after)]
    corners = [(row + each[:, :1]).flat() for row in rows for each in (before, after)]
    shape = vector(boxes.size(), side, side)
    across, down = (op("Expand", each, shape).flat() for each in (shares[:, :1], shares[:, 1:].reshape(-1, side, 1)))
    channels = []
    for pyramid in planes.pyramids:
        a, b, c, d = (pyramid.take(corner).cast(np.float32) for corner in corners)
        channels.append(_blend(_blend(a, b, across), _blend(c, d, across), down).reshape(-1, side**2))
    crops = op("Floor", concat(*channels, axis=1) + 0.5)
    mean, square = (_mean(each, side, len(channels) * side) for each in (crops, crops * crops))
    gain = op("Reciprocal", op("Sqrt", square - mean * mean + VARIANCE_FLOOR)) * LEVELS_PER_UNIT
    offset = mean * gain * -1 + (INPUT_ZERO + 0.5)
    crops = (crops * gain.cast(np.float32) + offset.cast(np.float32)).clip(0, MAX_LEVEL).cast(np.uint8)
    return crops.reshape(-1, len(channels), side, side)


def _mean(crops: Value, length: int, rows: int) -> Value:
    """Exact: the sum of a row fits a 32-bit float, and only those sums are widened."""
    sums = (crops.reshape(-1, length) @ np.ones((length, 1))).cast(np.float64).reshape(-1, rows)
    return op("ReduceSum", sums, vector(1)) / (length * rows)


def run_network(stored: StoredNetwork, levels: Value) -> Value:
    """A row of outputs for each crop."""
    *hidden, last = stored.network.convolutions
    one, zero, input_zero = constant(1, np.float32), constant(0, np.uint8), constant(INPUT_ZERO, np.uint8)
    for layer, kernel in zip(hidden, stored.kernels, strict=False):
        starts, gains = layer.hidden_terms()
        weights = kernel, constant(gains, np.float32), constant(0, np.int8)
        shape = {"kernel_shape": [layer.size] * 2, "strides": [layer.stride] * 2}
        levels = op("QLinearConv", levels, one, input_zero, *weights, one, zero, constant(starts, np.int32), **shape)
        levels, input_zero = levels.clip(0, MAX_LEVEL), zero
    matrix = op("Transpose", stored.kernels[-1].reshape(len(last.scales), -1))
    inputs = op("Flatten", levels[:, :, : last.size, : last.size])
    gains, offsets = last.output_terms()
    return op("MatMulInteger", inputs, matrix, input_zero, dtype=np.int32).cast(np.float32) * gains + offsets
