"""Partitioning the selected features into disjoint layers of small linear SVMs (section V-A)."""

from typing import NamedTuple

import numpy as np

from sparsecade.model.schema import LinearLayer, feature_list
from sparsecade_trainer.selection.stage3 import distance
from sparsecade_trainer.selection.svm import linear_svm
from sparsecade_trainer.selection.system import Scaling

HIT_RATE = 0.995
FALSE_RATE = 0.5
FIRST_FEATURES = 3
SVM_COST = 0.1
OBJECT_WEIGHTS = (1, 4, 16, 64)  # against the backgrounds; heavy objects suit a boundary that must keep nearly all
PATIENCE = 3  # a layer that misses its target stops growing when this many more features...
MIN_GAIN = 0.01  # ...have not lowered its false rate by this much
_SCREEN_OBJECT_WEIGHT, _SCREEN_HIT_RATE = 3, 0.99  # of the discriminant that screens a layer's next feature


class FeatureValues(NamedTuple):
    """The features' values on some samples."""

    values: np.ndarray  # (features, samples)
    positive: np.ndarray  # (samples,), bool


class FittedLayer(NamedTuple):
    """A layer, and how it does on the validation samples."""

    members: list[int]  # rows of the features
    layer: LinearLayer
    passed: np.ndarray  # a mask of the samples
    false_rate: float  # on all the backgrounds


class LayerBuilder:
    """Partitions ranked `features` into layers that are all fitted on the same samples.

    The paper multiplies the layers' hit rates, so each is that of the validation objects that reach the layer.
    Features are distant when they lie over `delta` apart.
    """

    def __init__(self, features: np.ndarray, train: FeatureValues, validation: FeatureValues, delta: float) -> None:
        self._features, self._validation, self._delta = features, validation, delta
        self._scaling, self._positive = Scaling.of(train.values), train.positive
        self._samples = self._scaling.apply(train.values).T
        self._alive = np.ones(len(validation.positive), bool)
        objects, others = self._samples[train.positive], self._samples[~train.positive]
        self._mean_gap = objects.mean(axis=0) - others.mean(axis=0)
        self._scatter = _SCREEN_OBJECT_WEIGHT * _covariance(objects) + _covariance(others)

    def partition(self, max_layers: int) -> list[FittedLayer]:
        """Layers until no feature is left, or no validation background: a further layer could only lose objects."""
        fitted: list[FittedLayer] = []
        left = list(range(len(self._features)))
        while left and len(fitted) < max_layers and self._survivors(self._alive):
            fit = self._grow(left)
            left = [row for row in left if row not in fit.members]
            if 0 < len(left) < FIRST_FEATURES:  # too few to start a layer
                fit, left = self._fit(fit.members + left), []
            fitted.append(fit)
            self._alive &= fit.passed
        return fitted

    def single_layer(self) -> FittedLayer:
        """One SVM on all the features, with the classes of equal weight."""
        return self._fit_weighted(list(range(len(self._features))), 1)

    def _grow(self, left: list[int]) -> FittedLayer:
        """A layer led by the best feature `left`: the first that meets the target, or else the last that was a gain."""
        members = left[:1]
        while len(members) < min(FIRST_FEATURES, len(left)):
            members = self._extended(members, left)
        best = self._fit(members)
        while best.false_rate > FALSE_RATE and len(members) < min(len(best.members) + PATIENCE, len(left)):
            members = self._extended(members, left)
            fit = self._fit(members)
            if fit.false_rate <= max(best.false_rate - MIN_GAIN, FALSE_RATE):
                best = fit
        return best

    def _extended(self, members: list[int], left: list[int]) -> list[int]:
        """`members` and the most helpful feature that is distant from them all, or failing that the most distant."""
        others = np.array([row for row in left if row not in members])
        gap = np.min([distance(self._features[member], self._features[others]) for member in members], axis=0)
        candidates = others[gap > self._delta] if gap.max() > self._delta else others[gap == gap.max()]
        return min(([*members, row] for row in candidates.tolist()), key=self._screened_survivors)

    def _screened_survivors(self, members: list[int]) -> int:
        """The backgrounds that would be left after such a layer. Fisher's discriminant stands in for the slower SVM."""
        direction = np.linalg.solve(self._scatter[np.ix_(members, members)], self._mean_gap[members])
        scores = (direction * self._scaling.gain[members]) @ self._validation.values[members]
        return self._survivors(scores >= self._threshold(scores, _SCREEN_HIT_RATE))

    def _fit(self, members: list[int]) -> FittedLayer:
        fits = [self._fit_weighted(members, weight) for weight in OBJECT_WEIGHTS]
        return min(fits, key=lambda fit: (self._survivors(fit.passed), fit.false_rate))

    def _fit_weighted(self, members: list[int], object_weight: float) -> FittedLayer:
        svm = linear_svm(self._samples[:, members], self._positive, SVM_COST, object_weight)
        weights = np.round(svm.coef_[0] * self._scaling.gain[members], 5)
        bias = round(float(svm.intercept_[0] - weights @ self._scaling.centre[members]), 5)
        scores = weights @ self._validation.values[members] + bias
        threshold = round(self._threshold(scores, HIT_RATE) - 1e-3, 5)  # the gap is for the scan's rounding
        if not self._survivors(scores >= 0):  # the classes are apart, and the SVM's own boundary has the margin
            threshold = min(threshold, 0.0)
        features, passed = feature_list(self._features[members]), scores >= threshold
        layer = LinearLayer(features=features, weights=weights.tolist(), bias=bias, threshold=threshold)
        return FittedLayer(members, layer, passed, float(passed[~self._validation.positive].mean()))

    def _threshold(self, scores: np.ndarray, hit_rate: float) -> float:
        """The highest that keeps this share of the objects that have come this far."""
        objects = np.sort(scores[self._alive & self._validation.positive])
        return float(objects[int(len(objects) * (1 - hit_rate))])

    def _survivors(self, passed: np.ndarray) -> int:
        return int((passed & self._alive & ~self._validation.positive).sum())


def _covariance(samples: np.ndarray) -> np.ndarray:
    """With a small ridge, so that constant or equal features leave it invertible."""
    centred = samples - samples.mean(axis=0)
    return centred.T @ centred / len(samples) + 1e-6 * np.eye(samples.shape[1])
