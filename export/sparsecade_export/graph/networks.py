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
    """The weights stay bytes in the file. A runtime turns them into floats once, when it folds constants."""
    data = b"".join(layer.weights for network in verifier.networks for layer in network.convolutions)
    weights, start, stored = constant(np.frombuffer(data, np.int8), np.int8, NETWORKS), 0, []
    for network in verifier.networks:
        kernels = []
        for layer in network.convolutions:
            steps = weights[start : (start := start + len(layer.weights))].cast(np.float32)
            kernel = steps.reshape(layer.size, layer.size, -1, len(layer.scales))
            kernels.append(op("Transpose", kernel, perm=[3, 2, 0, 1]))
        stored.append(StoredNetwork(network, kernels))
    return stored


def _blend(first: Value, second: Value, share: Value) -> Value:
    return first + (second - first) * share


def cut_crops(planes: Planes, boxes: Value, network: Network) -> Value:
    """Normalised crops, (boxes, channels, side, side), around rows that start with a centre and a size."""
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
    exact = crops.cast(np.float64)
    mean, square = (op("ReduceMean", each, axes=[1]) for each in (exact, exact * exact))
    gain = op("Reciprocal", op("Sqrt", square - mean * mean + VARIANCE_FLOOR)) * LEVELS_PER_UNIT
    offset = mean * gain * -1 + (INPUT_ZERO + 0.5)
    crops = _as_levels(crops * gain.cast(np.float32) + offset.cast(np.float32)) - INPUT_ZERO
    return crops.reshape(-1, len(channels), side, side)


def _as_levels(values: Value) -> Value:
    return op("Floor", values.clip(0, MAX_LEVEL))


def run_network(stored: StoredNetwork, values: Value, channels: int) -> Value:
    """A row of outputs for each crop. The sums are of whole numbers, and so exact in floats."""
    layers, shapes = stored.network.convolutions, stored.network.shapes(channels)
    for index, (layer, weights) in enumerate(zip(layers, stored.kernels, strict=True)):
        (side, inputs), last = shapes[index], index == len(layers) - 1
        gains, offsets = layer.factors(last=last)
        if layer.size == side:  # one product for all crops, where a convolution makes one for each
            length = side**2 * inputs
            values = op("Gemm", values.reshape(-1, length), weights.reshape(-1, length), transB=1) * gains + offsets
        else:
            sums = op("Conv", values, weights, kernel_shape=[layer.size] * 2, strides=[layer.stride] * 2)
            sums = op("Floor", sums)  # changes nothing, but keeps a runtime from folding the gains into the weights
            values = sums * gains[:, None, None] + offsets[:, None, None]
        values = values if last else _as_levels(values)
    return values.reshape(-1, shapes[-1][1])
