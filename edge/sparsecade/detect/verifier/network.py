"""A network packed for the CPU, and the kernel that runs it on the crops of boxes.

Every layer is one convolution of bytes: channels last, lanes across 16 outputs, four inputs and several pixels at once.
"""

from typing import NamedTuple

import numpy as np

from sparsecade.detect.verifier.crops import cut
from sparsecade.detect.verifier.pyramid import Pyramid
from sparsecade.jit import inline
from sparsecade.jit.byte_lanes import dot_product, store_bytes, sums_in_registers
from sparsecade.jit.lanes import LANES, Lanes, aligned, as_float, as_int, clamp, load, spread, store, to_float
from sparsecade.model.verifier import INPUT_ZERO, MAX_LEVEL, Network

GROUP = 6  # pixels in the registers at most, and crops in a batch
_RUNS, _RUN, _PITCH, _OUTPUTS, _PIXELS, _WEIGHTS, _PLACES = range(7)  # the columns of `PackedNetwork.layers`
_HEAD = 3  # rows before a block's weights
_ROUNDER = float(2**23)  # added to a small float, it leaves the nearest whole number in the lowest bits


class PackedNetwork(NamedTuple):
    """A pixel's inputs are runs of neighbouring bytes, a pitch apart, from its entry in `places` on.

    `weights` has a block for each 16 outputs of each layer: a row of their first sums, of their gains and of the
    last layer's offsets, and then a row of four bytes each for every four inputs.
    """

    side: int
    context: float
    channels: int
    outputs: int
    layers: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    room: int  # the bytes that a batch needs in any layer


def pack_network(network: Network, channels: int) -> PackedNetwork:
    """Outputs are padded with zeros to a multiple of 16, and runs to a multiple of 4."""
    layers = []
    weights: list[np.ndarray] = []
    places: list[np.ndarray] = []
    shapes, stored = network.shapes(channels), channels
    room = network.side**2 * channels
    for index, layer in enumerate(network.convolutions):
        (side, inputs), (result, outputs), size = shapes[index], shapes[index + 1], layer.size
        steps = np.pad(layer.steps().reshape(size, size, inputs, -1), [(0, 0), (0, 0), (0, stored - inputs), (0, 0)])
        steps = np.pad(steps.reshape(size, -1, outputs), [(0, 0), (0, -size * stored % 4), (0, 0)])
        words = steps.reshape(-1, 4, outputs).swapaxes(1, 2).copy().view(np.int32)[:, :, 0]
        first = steps.sum(axis=(0, 1), dtype=np.int32) * (0 if index else -INPUT_ZERO)
        if index == len(network.convolutions) - 1:
            gains, offsets = layer.output_terms()
        else:
            biases, gains = layer.hidden_terms()
            first, offsets = first + biases, np.zeros_like(gains)
        rows = np.vstack([first, gains.view(np.int32), offsets.view(np.int32), words])
        rows = np.pad(rows, [(0, 0), (0, -outputs % LANES)])
        crop, y, x = np.indices((GROUP, result, result)).reshape(3, -1)
        starts = sum(map(len, weights)), sum(map(len, places))
        layers.append((size, steps.shape[1], side * stored, rows.shape[1], result**2, *starts))
        weights.append(rows.reshape(len(rows), -1, LANES).swapaxes(0, 1).ravel())
        places.append(((crop * side + y * layer.stride) * side + x * layer.stride) * stored)
        stored, room = rows.shape[1], max(room, result**2 * rows.shape[1])
    flat = aligned(sum(map(len, weights)))
    flat[:] = np.concatenate(weights)
    table, offsets = np.array(layers, np.int64), np.concatenate(places).astype(np.uint32)
    room = (GROUP * room // 64 + 2) * 64
    return PackedNetwork(network.side, float(network.context), channels, shapes[-1][1], table, flat, offsets, room)


@inline
def _first_sums(block: np.ndarray) -> tuple:
    sums = load(block, 0, None)
    return sums, sums, sums


@inline
def _add_inputs(sums: tuple, source: np.ndarray, places: tuple, offset: int, weights: Lanes) -> tuple:
    return (
        dot_product(sums[0], source, places[0] + offset, weights),
        dot_product(sums[1], source, places[1] + offset, weights),
        dot_product(sums[2], source, places[2] + offset, weights),
    )


@inline
def _three(places: np.ndarray, pixel: int) -> tuple[int, int, int]:
    return int(places[np.uint64(pixel)]), int(places[np.uint64(pixel + 1)]), int(places[np.uint64(pixel + 2)])


@inline
def _finish(sums: tuple, block: np.ndarray, target: np.ndarray, results: np.ndarray, at: int, outputs: int) -> None:
    """Write levels to `target` or, for the last layer, floats to `results`, which is otherwise empty."""
    gain, offset = as_float(load(block, LANES, None)), as_float(load(block, 2 * LANES, None))
    for pixel in range(3):
        value = to_float(sums[pixel]) * gain
        if len(results):
            store(results, at + pixel * outputs, None, value + offset)
        else:
            level = clamp(value, spread(0.0), spread(float(MAX_LEVEL))) + spread(_ROUNDER)
            store_bytes(target, at + pixel * outputs, as_int(level))


@inline
def _convolve_block(
    layer: np.ndarray,
    block: np.ndarray,
    places: np.ndarray,
    pixels: int,
    output: int,
    source: np.ndarray,
    target: np.ndarray,
    results: np.ndarray,
    paired: bool,
) -> None:
    """Sixteen outputs of every pixel or, if `paired`, thirty-two. Six pixels at once, or three if no more fit."""
    runs, run, pitch, outputs = layer[_RUNS], layer[_RUN], layer[_PITCH], layer[_OUTPUTS]
    second, six = block[np.uint64((runs * run // 4 + _HEAD) * LANES if paired else 0) :], sums_in_registers() >= 6
    for pixel in range(0, pixels, 6 if six else 3):
        near, far = _three(places, pixel), _three(places, pixel + 3 * six)
        near_sums = far_sums = _first_sums(block)
        near_more = far_more = _first_sums(second)
        offset, stop = 0, run
        for row in range(_HEAD, _HEAD + runs * run // 4):
            weights, more = load(block, row * LANES, None), load(second, row * LANES, None)
            near_sums = _add_inputs(near_sums, source, near, offset, weights)
            if six:
                far_sums = _add_inputs(far_sums, source, far, offset, weights)
            if paired:
                near_more = _add_inputs(near_more, source, near, offset, more)
                far_more = _add_inputs(far_more, source, far, offset, more)
            offset += 4
            if offset == stop:
                offset, stop = offset - run + pitch, stop + pitch
        at = pixel * outputs + output
        _finish(near_sums, block, target, results, at, outputs)
        if six:
            _finish(far_sums, block, target, results, at + 3 * outputs, outputs)
        if paired:
            _finish(near_more, second, target, results, at + LANES, outputs)
            _finish(far_more, second, target, results, at + LANES + 3 * outputs, outputs)


@inline
def _convolve(
    layer: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    crops: int,
    source: np.ndarray,
    target: np.ndarray,
    results: np.ndarray,
) -> None:
    pixels, rows, output = crops * layer[_PIXELS], layer[_RUNS] * layer[_RUN] // 4 + _HEAD, 0
    while output < layer[_OUTPUTS]:
        block = weights[np.uint64(layer[_WEIGHTS] + output * rows) :]
        if sums_in_registers() >= 12 and output + LANES < layer[_OUTPUTS]:
            _convolve_block(layer, block, places, pixels, output, source, target, results, True)
            output += 2 * LANES
        else:
            _convolve_block(layer, block, places, pixels, output, source, target, results, False)
            output += LANES


@inline
def run_network(
    network: PackedNetwork,
    pyramid: Pyramid,
    boxes: np.ndarray,
    table: np.ndarray,
    memory: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill a padded row of `outputs` for each of up to GROUP boxes. `memory` has twice the network's room."""
    side, channels, layers = network.side, network.channels, network.layers
    source, target = memory[: network.room], memory[network.room :]
    for n in range(len(boxes)):
        cut(pyramid, boxes[n], network.context, side, channels, table, source[n * side**2 * channels :])
    for index in range(len(layers)):
        places, results = network.places[layers[index, _PLACES] :], outputs[: GROUP * (index == len(layers) - 1)]
        _convolve(layers[index], network.weights, places, len(boxes), source, target, results)
        source, target = target, source
