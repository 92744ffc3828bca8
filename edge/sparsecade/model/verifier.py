"""The verifier's part of the model file: its networks, and the looks that they take. Shapes are checked here."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from sparsecade.model.records import Number, Rate, Record

MAX_CROP_SIDE = 96
MAX_CHANNELS = 512
MAX_MULTIPLY_ADDS = 50_000_000  # for one crop
MAX_RESULTS = 2**18  # numbers that one convolution gives for one crop
MAX_INPUTS, MAX_START = 2**16, 2**29  # of one output, so that its sum fits 32 bits
MIN_GAIN = 1e-6  # so that an output without weights keeps its bias
LEVELS_PER_UNIT = 16  # a network's input and hidden values are whole numbers of this part of 1...
MAX_LEVEL = 127  # ...from 0 to this...
INPUT_ZERO = 64  # ...and in the input, this level stands for 0
CHANNEL_BLOCK = 16  # a runtime pads outputs to a multiple of this, so both limits count the padding
BOX_OUTPUTS = 5  # a network's first outputs: the object's logit, then shifts of x and y, and of log width and height

Scale = Annotated[float, Meta(ge=0, le=1e3)]


class Convolution(Record, frozen=True, kw_only=True):
    """A square convolution without padding. Each but a network's last has its results rounded to levels."""

    size: Annotated[int, Meta(ge=1, le=MAX_CROP_SIDE)]
    stride: Annotated[int, Meta(ge=1, le=MAX_CROP_SIDE)]
    weights: bytes  # signed, by row, column, input channel and output channel
    scales: Annotated[list[Scale], Meta(min_length=1, max_length=MAX_CHANNELS)]  # of each output's weights
    biases: list[Number]

    def __post_init__(self) -> None:
        if len(self.biases) != len(self.scales):
            raise ValueError(f"`biases` has {len(self.biases)} entries for {len(self.scales)} scales")

    def steps(self) -> np.ndarray:
        """The weights as signed bytes, with a column for each output."""
        return np.frombuffer(self.weights, np.int8).reshape(-1, len(self.scales))

    def matrix(self) -> np.ndarray:
        """The same as floats."""
        return self.steps() * np.array(self.scales, np.float32)

    def hidden_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The biases as whole numbers that start the sums, and the gains from those sums to levels."""
        gains = np.maximum(self.scales, MIN_GAIN)
        starts = np.round(np.array(self.biases) * LEVELS_PER_UNIT / gains).clip(-MAX_START, MAX_START)
        return starts.astype(np.int32), gains.astype(np.float32)

    def output_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The gains and offsets from a last convolution's sums to the outputs."""
        return np.array(self.scales, np.float32) / LEVELS_PER_UNIT, np.array(self.biases, np.float32)


class Network(Record, frozen=True, kw_only=True):
    """It sees a box with its surroundings, `context` times as wide and as tall, squeezed to a square."""

    side: Annotated[int, Meta(ge=4, le=MAX_CROP_SIDE)]
    context: Annotated[float, Meta(ge=1, le=4)]
    convolutions: Annotated[list[Convolution], Meta(min_length=1, max_length=16)]

    def shapes(self, channels: int) -> list[tuple[int, int]]:
        """The side and the channels of the crop, and of each convolution's result."""
        shapes = [(self.side, channels)]
        for layer in self.convolutions:
            shapes.append(((shapes[-1][0] - layer.size) // layer.stride + 1, len(layer.scales)))
        return shapes

    def multiply_adds(self, channels: int) -> int:
        """The work for one crop."""
        results = self.shapes(channels)[1:]
        return sum(side**2 * len(layer.weights) for layer, (side, _) in zip(self.convolutions, results, strict=True))

    def check(self, channels: int, outputs: int) -> None:
        """ValueError unless each convolution fits the one before, and the last leaves one row of `outputs`."""
        shapes = self.shapes(channels)
        for index, (layer, (side, inputs)) in enumerate(zip(self.convolutions, shapes, strict=False)):
            if layer.size > side:
                raise ValueError(f"convolutions[{index}].size` is {layer.size}, for an input of side {side}")
            if layer.size**2 * inputs > MAX_INPUTS:
                raise ValueError(f"convolutions[{index}]` has more than {MAX_INPUTS:,} inputs for each output")
            if len(layer.weights) != (needed := layer.size**2 * inputs * len(layer.scales)):
                raise ValueError(f"convolutions[{index}].weights` has {len(layer.weights)} bytes, and needs {needed}")
        if shapes[-1] != (1, outputs):
            side, found = shapes[-1]
            raise ValueError(f"convolutions` end in {side}x{side}x{found} numbers, and must end in 1x1x{outputs}")
        work, inputs = 0, channels
        for index, (layer, (side, outputs)) in enumerate(zip(self.convolutions, shapes[1:], strict=True)):
            padded = -(-outputs // CHANNEL_BLOCK) * CHANNEL_BLOCK
            if side**2 * padded > MAX_RESULTS:
                raise ValueError(f"convolutions[{index}]` gives more than {MAX_RESULTS:,} numbers")
            work, inputs = work + side**2 * layer.size**2 * inputs * padded, padded
        if work > MAX_MULTIPLY_ADDS:
            raise ValueError(f"convolutions` take more than {MAX_MULTIPLY_ADDS:,} multiply-adds")


class Look(Record, frozen=True, kw_only=True):
    """One pass of a network over the best boxes so far, which it scores and moves."""

    network: Annotated[int, Meta(ge=0)]
    floor: Number  # a box whose score so far is lower gets no look
    overlap: Rate  # nor does one that overlaps a better one by more
    budget: Annotated[int, Meta(ge=1, le=2000)]  # boxes in a 640x480 image...
    per_object: Annotated[int, Meta(ge=0, le=50)]  # ...and this many more for each object that is found
    carry: Rate  # the share of the logits so far in the new ones


class Verifier(Record, frozen=True, kw_only=True):
    """Networks that give each of the cascade's proposals a class, a score and an exact box."""

    channels: Literal[1, 3]
    networks: Annotated[list[Network], Meta(min_length=1, max_length=4)]
    looks: Annotated[list[Look], Meta(min_length=1, max_length=4)]
    overlap: Rate  # of two boxes that overlap by more, the weaker is dropped
    thresholds: list[Annotated[float, Meta(ge=1e-4, le=0.9999)]]  # for each class, the confidence that scores 0.5

    def __post_init__(self) -> None:
        for index, look in enumerate(self.looks):
            if look.network >= len(self.networks):
                raise ValueError(f"`looks[{index}].network` is {look.network}, of {len(self.networks)} networks")
        for index, network in enumerate(self.networks):
            try:
                network.check(self.channels, BOX_OUTPUTS + len(self.thresholds))
            except ValueError as error:
                raise ValueError(f"`networks[{index}].{error}") from None
