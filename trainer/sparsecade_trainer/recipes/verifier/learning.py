"""The loss of a verifier's network, and the steps that lower it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sparsecade.model.verifier import BOX_OUTPUTS
from sparsecade_trainer.recipes.verifier.network import Moments, Shape, Weights, forward

RATE = 0.01
WARM_UP = 0.05
BOX_WEIGHT, CLASS_WEIGHT = 2.0, 1.0
BOX_KNEE = 0.04  # below this error, a correction's loss is quadratic
SMOOTHING = 0.03
MOMENTUM = 0.95  # of the moments that are folded into the stored weights


class Batch(NamedTuple):
    """Crops, what the network should say of them, and how much each answer counts."""

    crops: np.ndarray
    objectness: np.ndarray
    corrections: np.ndarray
    classes: np.ndarray
    weights: np.ndarray  # (n, 3): of the objectness, the corrections and the class


class State(NamedTuple):
    """All that learning carries from step to step."""

    weights: Weights
    moments: Moments
    optimiser: Any


def _loss(outputs: Any, batch: Batch) -> Any:
    objectness = optax.sigmoid_binary_cross_entropy(outputs[:, 0], batch.objectness)
    boxes = optax.huber_loss(outputs[:, 1:BOX_OUTPUTS], batch.corrections, delta=BOX_KNEE).sum(axis=1) / BOX_KNEE
    logits = outputs[:, BOX_OUTPUTS:]
    classes = optax.softmax_cross_entropy(
        logits, optax.smooth_labels(jax.nn.one_hot(batch.classes, logits.shape[1]), SMOOTHING)
    )
    return (
        (jnp.stack([objectness, BOX_WEIGHT * boxes, CLASS_WEIGHT * classes], axis=1) * batch.weights).sum(axis=1).mean()
    )


class Learner:
    """Muon on the convolutions and Adam on the rest, at a rate that rises briefly and then falls to nothing.

    `pace` scales the rate: a network that starts from trained weights takes smaller steps.
    """

    def __init__(self, shape: Shape, steps: int, pace: float, decay: float) -> None:
        def schedule(step: Any) -> Any:
            return pace * RATE * jnp.minimum((step + 1) / (WARM_UP * steps), 1) * (1 - step / steps)

        def kinds(weights: Weights) -> list[dict[str, str]]:
            return [
                {name: "hidden" if name == "matrix" and "gain" in layer else "rest" for name in layer}
                for layer in weights
            ]

        hidden = optax.contrib.muon(schedule, beta=0.9, ns_steps=4, weight_decay=decay)
        self._optimiser = optax.multi_transform({"hidden": hidden, "rest": optax.adam(schedule, b2=0.99)}, kinds)
        self._shape = shape
        self.learn = jax.jit(self._learn, donate_argnums=0)

    def start(self, weights: Weights) -> State:
        """The state before the first step."""
        moments = [(np.zeros_like(layer["gain"]), np.ones_like(layer["gain"])) for layer in weights[:-1]]
        return State(weights, moments, jax.jit(self._optimiser.init)(weights))

    def _learn(self, state: State, batches: Batch) -> State:
        """A step for each batch along the first axis. XLA may get fresh, cleared memory at each call, which is slow."""
        return jax.lax.scan(lambda state, batch: (self._step(state, batch), None), state, batches)[0]

    def _step(self, state: State, batch: Batch) -> State:
        def loss(weights: Weights) -> tuple[Any, Moments]:
            outputs, moments = forward(self._shape, weights, batch.crops)
            return _loss(outputs, batch), moments

        gradients, moments = jax.grad(loss, has_aux=True)(state.weights)
        updates, optimiser = self._optimiser.update(gradients, state.optimiser, state.weights)
        moments = optax.incremental_update(moments, state.moments, 1 - MOMENTUM)
        return State(optax.apply_updates(state.weights, updates), moments, optimiser)
