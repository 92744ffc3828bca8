"""The network in JAX, beside the same one written with JAX's own convolution."""

import jax
import numpy as np
import pytest

from sparsecade.model.verifier import INPUT_ZERO, LEVELS_PER_UNIT, MAX_LEVEL
from sparsecade_trainer.recipes.verifier.network import Shape, forward, fresh_weights


def convolved(shape, weights, crops):
    values = (crops.astype(np.float32) - INPUT_ZERO) / LEVELS_PER_UNIT
    for (size, stride, outputs), layer in zip(shape.layers, weights, strict=False):
        kernel, layout = layer["matrix"].reshape(size, size, -1, outputs), ("NHWC", "HWIO", "NHWC")
        values = jax.lax.conv_general_dilated(values, kernel, (stride, stride), "VALID", dimension_numbers=layout)
        values = (values + layer["bias"]).clip(0, MAX_LEVEL / LEVELS_PER_UNIT)
    return values.reshape(len(values), -1) @ weights[-1]["matrix"] + weights[-1]["bias"]


@pytest.mark.parametrize(
    ("side", "layers"),
    [(12, ((2, 1, 4), (3, 2, 5), (2, 2, 6), (2, 1, 3))), (13, ((2, 1, 4), (4, 3, 5), (3, 1, 6)))],
    ids=["a row is left over", "a stride of three"],
)
def test_outputs_and_gradients_are_those_of_a_convolution(side, layers):
    shape, rng = Shape(side, 1.0, layers), np.random.default_rng(side)
    weights, crops = fresh_weights(shape, 3, 2, rng), rng.integers(MAX_LEVEL, size=(5, side, side, 3), dtype=np.uint8)
    weights[-1]["matrix"] = rng.standard_normal(weights[-1]["matrix"].shape, np.float32)

    def results(network):
        return jax.tree.leaves(jax.jit(jax.value_and_grad(lambda each: (network(each) ** 2).sum()))(weights))

    found = results(lambda each: forward(shape, each, crops, folded=True)[0])
    expected = results(lambda each: convolved(shape, each, crops))
    assert expected[0] > 0
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
