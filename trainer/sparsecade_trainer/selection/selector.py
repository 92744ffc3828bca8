"""The three stages as a scikit-learn selector, for any feature matrix."""

import functools
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from sparsecade_trainer.selection import stage1
from sparsecade_trainer.selection.stage2 import second_stage
from sparsecade_trainer.selection.stage3 import DELTA, delegates
from sparsecade_trainer.selection.system import DenseSystem, class_targets
from sparsecade_trainer.selection.tau import TOLERANCE, method_1

MIN_COLUMNS = 500  # in a subproblem; a matrix with no more than these skips stage 1


class ThreeStageSelector(SelectorMixin, BaseEstimator):
    """Select a few weakly correlated features for classification, by the method of Destrero et al.

    With more than two classes, each is set against the rest and the selections are united.

    Parameters
    ----------
    draws : int, default=20
        How many subproblems of stage 1 a feature is in, on average.
    steps : int, default=1000
        Landweber steps in each subproblem.
    zeros : float, default=0.9
        The share of zero weights that Method 1 asks of a subproblem.
    alpha : float, default=1.0
        Stage 1 keeps the features that were selected in this share of their draws.
    tolerance : float, default=0.01
        Stage 2 takes the fewest features whose validation error is within this of the best.
    validation_fraction : float, default=0.25
        The share of each class that is held out to measure that error.
    epsilon : float, default=0.9
        Stage 3 drops a feature whose Spearman correlation with a better, near one is this or more in size.
        The trainer uses 0.5, which suits a `distance` that leaves few pairs near.
    distance : callable, default=None
        `distance(i, others)` gives the distances from column i to the array of columns `others`.
        Without it every pair of features is near.
    delta : float, default=8.0
        Features at this distance or less are near.
    n_jobs : int, default=None
        Threads for stage 1; None is one, and -1 every core. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Governs the subproblems and the validation split.

    Attributes
    ----------
    stages_ : tuple of three arrays
        The columns left after each stage, best first.
    support_ : array of bool
        The mask of `stages_[2]`.
    """

    def __init__(
        self,
        *,
        draws: int = 20,
        steps: int = 1000,
        zeros: float = 0.9,
        alpha: float = 1.0,
        tolerance: float = TOLERANCE,
        validation_fraction: float = 0.25,
        epsilon: float = 0.9,
        distance: Callable[[int, np.ndarray], np.ndarray] | None = None,
        delta: float = DELTA,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.draws = draws
        self.steps = steps
        self.zeros = zeros
        self.alpha = alpha
        self.tolerance = tolerance
        self.validation_fraction = validation_fraction
        self.epsilon = epsilon
        self.distance = distance
        self.delta = delta
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "ThreeStageSelector":
        """Select among the columns of X (samples, features) for the class labels y."""
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class, and selection needs two or more")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        train, held = self._split(y, rng)
        values, held_values = np.ascontiguousarray(X[train].T), X[held].T
        firsts, seconds = [], []
        for label in range(len(classes)) if len(classes) > 2 else [1]:
            targets = class_targets(y[train] == label)
            first = self._first_stage(values, targets, rng)
            system = DenseSystem(values[first], targets)
            firsts.append(first)
            seconds.append(first[second_stage(system, held_values[first], y[held] == label, tolerance=self.tolerance)])
        second = _interleave(seconds)
        self.stages_ = (_interleave(firsts), second, self._third_stage(values, second))
        self.support_ = np.isin(np.arange(X.shape[1]), self.stages_[2])
        return self

    def _check_parameters(self) -> None:
        for name in ("draws", "steps"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("zeros", "validation_fraction"):
            check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1, include_boundaries="neither")
        for name in ("alpha", "tolerance", "epsilon"):
            check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1)
        check_scalar(self.delta, "delta", Real, min_val=0)
        if self.distance is not None and not callable(self.distance):
            raise TypeError("distance must be a function of (column, other columns), or None")

    def _split(self, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows. Every class is on both sides: a lone sample serves twice."""
        train, held = [], []
        for label in range(y.max() + 1):
            rows = rng.permutation(np.flatnonzero(y == label))
            count = math.ceil(self.validation_fraction * len(rows))
            held.append(rows[:count])
            train.append(rows[min(count, len(rows) - 1) :])
        return np.concatenate(train), np.concatenate(held)

    def _first_stage(self, values: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(values) <= MIN_COLUMNS:
            return np.arange(len(values))
        share = max(stage1.SHARE, MIN_COLUMNS / len(values))
        draws = stage1.draw(len(values), round(self.draws / share), rng, share)
        choose_tau = functools.partial(method_1, zeros=self.zeros, steps=self.steps)
        with threadpool_limits(1, "blas"):
            system = DenseSystem(values, targets)
            weights = stage1.solve(system, draws, choose_tau, steps=self.steps, jobs=self.n_jobs or 1)
        return stage1.merge(draws, weights, self.alpha)

    def _third_stage(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        def near(i: int, others: np.ndarray) -> np.ndarray:
            if self.distance is None:
                return np.ones(len(others), bool)
            return np.asarray(self.distance(columns[i], columns[others])) <= self.delta

        return columns[delegates(values[columns], near, self.epsilon)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _interleave(rankings: list[np.ndarray]) -> np.ndarray:
    """One ranking of several: all the firsts, then all the seconds, and so on, each column once."""
    places = np.concatenate([np.arange(len(ranking)) for ranking in rankings])
    columns = np.concatenate(rankings)[np.argsort(places, kind="stable")]
    return columns[np.sort(np.unique(columns, return_index=True)[1])]
