"""A network packed for the CPU, and the kernel that runs it on the crops of boxes.

Every layer is one convolution: channels last, lanes across 16 outputs, and six pixels at once.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.verifier.crops import cut
from sparsecade.detect.verifier.pyramid import WIDTH, Pyramid
from sparsecade.jit import inline, kernel
from sparsecade.jit.lanes import LANES, Lanes, aligned, clamp, has_wide_registers, load, multiply_add, spread, store
from sparsecade.model.verifier import Network

GROUP = 6  # pixels in the registers, and crops in a batch
LIMIT = 1e6  # of any layer's results, so that no file can make them overflow
_RUNS, _RUN, _PITCH, _OUTPUTS, _PIXELS, _WEIGHTS, _PLACES = range(7)  # the columns of `PackedNetwork.layers`


class PackedNetwork(NamedTuple):
    """A pixel's inputs are runs of neighbouring numbers, a pitch apart, from its entry in `places` on.

    `weights` has for each layer, and each 16 of its outputs, their biases and then a row for each input.
    """

    side: int
    context: float
    layers: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    room: int  # the numbers that a batch needs in any layer


def pack_network(network: Network, channels: int) -> PackedNetwork:
    """Outputs are padded with zeros to a multiple of 16."""
    layers = []
    weights: list[np.ndarray] = []
    places: list[np.ndarray] = []
    shapes, stored = network.shapes(channels), channels
    room = network.side**2 * channels
    for layer, (side, inputs), (result, outputs) in zip(network.convolutions, shapes, shapes[1:], strict=False):
        padded = -(-outputs // LANES) * LANES
        matrix = np.zeros((layer.size**2, stored, padded), np.float32)
        matrix[:, :inputs, :outputs] = layer.matrix().reshape(-1, inputs, outputs)
        rows = np.vstack([np.pad(layer.biases, (0, padded - outputs)), matrix.reshape(-1, padded)])
        crop, y, x = np.indices((GROUP, result, result)).reshape(3, -1)
        starts = sum(map(len, weights)), sum(map(len, places))
        layers.append((layer.size, layer.size * stored, side * stored, padded, result**2, *starts))
        weights.append(rows.reshape(len(rows), -1, LANES).swapaxes(0, 1).ravel())
        places.append(((crop * side + y * layer.stride) * side + x * layer.stride) * stored)
        stored, room = padded, max(room, result**2 * padded)
    flat = aligned(sum(map(len, weights)), np.float32)
    flat[:] = np.concatenate(weights)
    table, offsets = np.array(layers, np.int64), np.concatenate(places).astype(np.uint64)
    return PackedNetwork(network.side, network.context, table, flat, offsets, GROUP * room + LANES)


@inline
def _six(value: Lanes) -> tuple:
    return value, value, value, value, value, value


@inline
def _add_input(sums: tuple, source: np.ndarray, at: tuple, offset: int, weights: Lanes) -> tuple:
    return (
        multiply_add(spread(source[at[0] + offset]), weights, sums[0]),
        multiply_add(spread(source[at[1] + offset]), weights, sums[1]),
        multiply_add(spread(source[at[2] + offset]), weights, sums[2]),
        multiply_add(spread(source[at[3] + offset]), weights, sums[3]),
        multiply_add(spread(source[at[4] + offset]), weights, sums[4]),
        multiply_add(spread(source[at[5] + offset]), weights, sums[5]),
    )


@inline
def _finish(sums: tuple, low: float, target: np.ndarray, at: int, outputs: int) -> None:
    bounds = spread(low), spread(LIMIT)
    store(target, at, None, clamp(sums[0], *bounds))
    store(target, at + outputs, None, clamp(sums[1], *bounds))
    store(target, at + 2 * outputs, None, clamp(sums[2], *bounds))
    store(target, at + 3 * outputs, None, clamp(sums[3], *bounds))
    store(target, at + 4 * outputs, None, clamp(sums[4], *bounds))
    store(target, at + 5 * outputs, None, clamp(sums[5], *bounds))


@inline
def _convolve_block(
    layer: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    pixels: int,
    low: float,
    source: np.ndarray,
    target: np.ndarray,
    paired: bool,
) -> None:
    """Sixteen outputs of every pixel or, if `paired`, thirty-two."""
    runs, run, pitch, outputs = layer[_RUNS], layer[_RUN], layer[_PITCH], layer[_OUTPUTS]
    second = (runs * run + 1) * LANES if paired else 0
    for pixel in range(0, pixels, GROUP):
        next_places = places[np.uint64(pixel) :]
        at = (next_places[0], next_places[1], next_places[2], next_places[3], next_places[4], next_places[5])
        sums, more, row = _six(load(weights, 0, None)), _six(load(weights, second, None)), LANES
        for line in range(runs):
            for offset in range(np.uint64(line * pitch), np.uint64(line * pitch + run)):
                sums = _add_input(sums, source, at, offset, load(weights, row, None))
                if paired:
                    more = _add_input(more, source, at, offset, load(weights, row + second, None))
                row += LANES
        _finish(sums, low, target, pixel * outputs, outputs)
        if paired:
            _finish(more, low, target, pixel * outputs + LANES, outputs)


@inline
def _convolve(
    layer: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    crops: int,
    low: float,
    source: np.ndarray,
    target: np.ndarray,
) -> None:
    pixels, rows, output = crops * layer[_PIXELS], layer[_RUNS] * layer[_RUN] + 1, 0
    while output < layer[_OUTPUTS]:
        block = weights[np.uint64(layer[_WEIGHTS] + output * rows) :]
        if has_wide_registers() and output + LANES < layer[_OUTPUTS]:
            _convolve_block(layer, block, places, pixels, low, source, target[np.uint64(output) :], True)
            output += 2 * LANES
        else:
            _convolve_block(layer, block, places, pixels, low, source, target[np.uint64(output) :], False)
            output += LANES


@kernel
def run_network(
    boxes: np.ndarray,
    results: np.ndarray,
    memory: np.ndarray,
    side: int,
    context: float,
    layers: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    room: int,
    *parts: object,
) -> None:
    """Fill a row of `results` for each box, given by its centre and size.

    The network's fields follow `memory`, of `2 * room` finite floats, and then a pyramid's. They come one by one
    because numba takes longer to look into a named tuple than to judge a crop.
    """
    pyramid = Pyramid(*parts)  # type: ignore[arg-type]
    taps, shares = np.empty(side + 3, np.uint32), np.empty(4 * side + 12, np.float32)
    line = np.zeros(pyramid.levels[0, WIDTH] * pyramid.channels + 2 * LANES, np.float32)
    for first in range(0, len(boxes), GROUP):
        crops, source, target = min(GROUP, len(boxes) - first), memory[:room], memory[room:]
        for n in range(crops):
            cut(pyramid, boxes[first + n], context, side, taps, shares, line, source[n * side**2 * pyramid.channels :])
        for index in range(len(layers)):
            low = 0.0 if index < len(layers) - 1 else -LIMIT
            _convolve(layers[index], weights, places[layers[index, _PLACES] :], crops, low, source, target)
            source, target = target, source
        for n in range(crops):
            for output in range(results.shape[1]):
                results[first + n, output] = source[n * layers[len(layers) - 1, _OUTPUTS] + output]
