"""The crops of boxes, and the verifier's networks that judge them."""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.verifier.crops import VARIANCE_FLOOR
from sparsecade.detect.verifier.network import LIMIT
from sparsecade.detect.verifier.pyramid import MAX_STEP
from sparsecade.model.verifier import Network, Verifier
from sparsecade_export.graph.builder import Value, concat, constant, op, vector
from sparsecade_export.graph.pyramid import UNITS, Levels, rounded_pyramid

NETWORKS = "network_weights"  # the tensor with the bytes of every convolution, in the model's order


class Planes(NamedTuple):
    """The image as the networks see it."""

    pyramids: list[Value]  # one for each channel
    levels: Levels


class StoredNetwork(NamedTuple):
    """A network, with the weights and the biases of each convolution in the graph."""

    network: Network
    parameters: list[tuple[Value, Value]]


def planes_of(channels: list[Value], levels: Levels) -> Planes:
    """From the bytes of each channel."""
    return Planes([rounded_pyramid(plane, levels.depth) for plane in channels], levels)


def store_networks(verifier: Verifier) -> list[StoredNetwork]:
    """The weights stay bytes in the file. A runtime turns them into floats once, when it folds constants."""
    data = b"".join(layer.weights for network in verifier.networks for layer in network.convolutions)
    weights, start, stored = constant(np.frombuffer(data, np.int8), np.int8, NETWORKS), 0, []
    for network in verifier.networks:
        parameters = []
        for layer in network.convolutions:
            steps = weights[start : (start := start + len(layer.weights))].cast(np.float32)
            kernel = steps.reshape(layer.size, layer.size, -1, len(layer.scales)) * layer.scales
            parameters.append((op("Transpose", kernel, perm=[3, 2, 0, 1]), constant(layer.biases, np.float32)))
        stored.append(StoredNetwork(network, parameters))
    return stored


def _blend(first: Value, second: Value, share: Value) -> Value:
    return first + (second - first) * share


def cut_crops(planes: Planes, boxes: Value, network: Network) -> Value:
    """Normalised crops, (boxes, channels, side, side), around rows that start with a centre and a size."""
    side, levels = network.side, planes.levels
    steps = boxes[:, 2:4].cast(np.float64) * network.context / side
    level = (op("Sqrt", steps[:, :1] * steps[:, 1:]) > MAX_STEP * UNITS).count(axis=1).at_most(levels.depth - 1)
    sides = levels.sides[level].unsqueeze(2)
    places = boxes[:, :2].unsqueeze(2) + steps.cast(np.float32).unsqueeze(2) * (np.arange(side) + 0.5 - side / 2)
    places = places * constant(1 / UNITS[:, None, None], np.float32)[level] - 0.5
    places = places.at_least(0).at_most((sides - 1).cast(np.float32))  # (boxes, x and y, side)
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
    crops = concat(*channels, axis=1)
    crops = crops - op("ReduceMean", crops, axes=[1])
    gain = op("Reciprocal", op("Sqrt", op("ReduceMean", crops * crops, axes=[1]) + VARIANCE_FLOOR))
    return (crops * gain).reshape(-1, len(channels), side, side)


def run_network(stored: StoredNetwork, values: Value, channels: int) -> Value:
    """A row of outputs for each crop."""
    layers, shapes = stored.network.convolutions, stored.network.shapes(channels)
    for index, (layer, (weights, biases)) in enumerate(zip(layers, stored.parameters, strict=True)):
        side, inputs = shapes[index]
        if layer.size == side:  # one product for all crops, where a convolution makes one for each
            length = side**2 * inputs
            values = op("Gemm", values.reshape(-1, length), weights.reshape(-1, length), biases, transB=1)
        else:
            values = op("Conv", values, weights, biases, kernel_shape=[layer.size] * 2, strides=[layer.stride] * 2)
        values = values.clip(0 if index < len(layers) - 1 else -LIMIT, LIMIT)
    return values.reshape(-1, shapes[-1][1])
