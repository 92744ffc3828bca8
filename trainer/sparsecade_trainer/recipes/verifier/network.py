"""A network in JAX, with batch normalisation, and its way to and from the model file."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sparsecade.model.verifier import INPUT_ZERO, LEVELS_PER_UNIT, MAX_LEVEL, Convolution, Network

EPSILON = 1e-4
Weights = list[dict[str, Any]]  # for each layer its `matrix` and `bias`, and for all but the last its `gain`
Moments = list[tuple[Any, Any]]  # for all but the last layer, the mean and variance of its products


class Shape(NamedTuple):
    """A network without its weights. A layer is a size, a stride and its outputs; a last 1x1 layer is understood."""

    side: int
    context: float
    layers: tuple[tuple[int, int, int], ...]

    @classmethod
    def of(cls, network: Network) -> "Shape":
        """The shape of a stored network."""
        layers = tuple((layer.size, layer.stride, len(layer.scales)) for layer in network.convolutions[:-1])
        return cls(network.side, network.context, layers)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _patches(values: Any, side: int, size: int, stride: int) -> Any:
    """Each pixel's inputs in a column. On a CPU, XLA multiplies matrices faster than it convolves.

    Values are laid out by channel, row, column and crop, so that every copy moves a whole batch at once.
    """
    reach = (side - size) // stride * stride + 1
    return jnp.concatenate(
        [
            jax.lax.slice(
                values, (0, y, x, 0), (len(values), y + reach, x + reach, values.shape[3]), (1, stride, stride, 1)
            )
            for y, x in np.ndindex(size, size)
        ]
    )


def _gathered(side: int, size: int, stride: int, _: None, gradients: Any) -> tuple[Any]:
    """The gradients of `_patches`, added up in place. JAX's own rule pads each part, which takes five times as long."""
    _, steps, _, crops = gradients.shape
    parts, cells = gradients.reshape(size, size, -1, steps, 1, steps, 1, crops), -(-side // stride)
    total = jnp.zeros((parts.shape[2], cells, stride, cells, stride, crops))
    for y, x in np.ndindex(size, size):
        start = (0, *divmod(y, stride), *divmod(x, stride), 0)
        so_far = jax.lax.dynamic_slice(total, start, parts.shape[2:])
        total = jax.lax.dynamic_update_slice(total, so_far + parts[y, x], start)
    return (total.reshape(-1, cells * stride, cells * stride, crops)[:, :side, :side],)


_patches.defvjp(lambda *arguments: (_patches(*arguments), None), _gathered)


def _clipped_relu(values: Any) -> Any:
    """The runtime also rounds to its levels, which changes too little to train with."""
    return jnp.where(values < MAX_LEVEL / LEVELS_PER_UNIT, jax.nn.relu(values), MAX_LEVEL / LEVELS_PER_UNIT)


def forward(shape: Shape, weights: Weights, crops: Any, *, folded: bool = False) -> tuple[Any, Moments]:
    """The outputs for a batch of levels, which normalises itself unless the weights are `folded`; and its moments."""
    moments, values = [], (jnp.asarray(crops.transpose(3, 1, 2, 0), jnp.float32) - INPUT_ZERO) / LEVELS_PER_UNIT
    for (size, stride, outputs), layer in zip(shape.layers, weights, strict=False):
        patches = _patches(values, values.shape[1], size, stride)
        products = layer["matrix"].T @ patches.reshape(len(patches), -1)
        mean = products.mean(axis=1)
        variance = jnp.maximum((products * products).mean(axis=1) - mean * mean, 0)
        moments.append((mean, variance))
        if not folded:
            gain = layer["gain"] * jax.lax.rsqrt(variance + EPSILON)
            products = products * gain[:, None] - (mean * gain)[:, None]
        values = _clipped_relu(products + layer["bias"][:, None]).reshape(outputs, *patches.shape[1:])
    return values.reshape(len(values), -1).T @ weights[-1]["matrix"] + weights[-1]["bias"], moments


def fresh_weights(shape: Shape, channels: int, outputs: int, rng: np.random.Generator) -> Weights:
    """Random weights, with a last layer that says nothing yet."""
    weights = []
    for size, _, count in shape.layers:
        matrix = rng.standard_normal((size**2 * channels, count), np.float32) / np.float32(size * channels**0.5)
        weights.append({"matrix": matrix, "gain": np.ones(count, np.float32), "bias": np.zeros(count, np.float32)})
        channels = count
    return [*weights, {"matrix": np.zeros((channels, outputs), np.float32), "bias": np.zeros(outputs, np.float32)}]


def unfolded(network: Network, outputs: int, crops: np.ndarray) -> Weights:
    """Weights that answer as a stored network does on crops like these. Outputs that it lacks start at zero."""
    weights: Weights = [{"matrix": c.matrix(), "bias": np.array(c.biases, np.float32)} for c in network.convolutions]
    _, moments = jax.jit(lambda: forward(Shape.of(network), weights, crops, folded=True))()
    for layer, (mean, variance) in zip(weights, moments, strict=False):
        lengths = np.maximum(np.linalg.norm(layer["matrix"], axis=0), 1e-6)
        gain = np.sqrt(variance + EPSILON * lengths**2)
        layer.update(matrix=layer["matrix"] / lengths, gain=gain, bias=layer["bias"] + np.asarray(mean))
    more = outputs - len(weights[-1]["bias"])
    weights[-1] = {name: np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, more)]) for name, each in weights[-1].items()}
    return weights


def stored(shape: Shape, weights: Weights, moments: Moments) -> Network:
    """The network for the model file: normalisation folded in, and each output's weights rounded to bytes."""
    convolutions = []
    for index, ((size, stride, _), layer) in enumerate(zip([*shape.layers, (1, 1, 0)], weights, strict=True)):
        matrix, bias = np.asarray(layer["matrix"]), np.asarray(layer["bias"])
        if index < len(moments):
            mean, variance = map(np.asarray, moments[index])
            gain = np.asarray(layer["gain"]) / np.sqrt(variance + EPSILON)
            matrix, bias = matrix * gain, bias - mean * gain
        scales = [float(f"{scale:.3g}") for scale in np.abs(matrix).max(axis=0) / 126]
        steps = np.round(matrix / np.maximum(scales, 1e-30)).astype(np.int8)
        biases = [round(float(each), 3) for each in bias]
        convolutions.append(
            Convolution(size=size, stride=stride, weights=steps.tobytes(), scales=scales, biases=biases)
        )
    return Network(side=shape.side, context=shape.context, convolutions=convolutions)
