"""MC-GrpLASSO (Zini, Noceti, Fusco, Odone), as we read it: groups of features selected for all classes at once.

    minimise  |Y - X B|^2 / n  +  mu |B|^2  +  tau * sum over groups g of |B_g|

The norms are Frobenius norms. Y has a column for each class, +1 for its samples and -1 for the rest. B_g holds the
weights of group g's features for every class. An intercept is fitted without a penalty.
"""

import functools
import warnings
from numbers import Integral, Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsecade_trainer.selection.group_lasso import GroupLasso

_DECAY = 0.85  # of tau, from one point of the path to the next
_PATH_END = 1e-3  # of the largest tau


class _Columns:
    """The solver's `Design` for a dense matrix, held transposed with each group's rows together."""

    def __init__(self, rows: np.ndarray, starts: np.ndarray) -> None:
        self._rows, self._starts = rows, starts
        self.blocks = np.split(rows, starts[1:])
        self.curvature = functools.cache(self._curvature)

    def correlate(self, group: int, residual: np.ndarray) -> np.ndarray:
        return self.blocks[group] @ residual

    def subtract(self, group: int, change: np.ndarray, residual: np.ndarray) -> None:
        residual -= self.blocks[group].T @ change

    def correlation_norms(self, residual: np.ndarray) -> np.ndarray:
        pulls = self._rows @ residual
        return np.sqrt(np.add.reduceat(np.einsum("ij,ij->i", pulls, pulls), self._starts))

    def _curvature(self, group: int) -> float:
        return float(np.linalg.eigvalsh(self.blocks[group] @ self.blocks[group].T)[-1])


class MCGroupLasso(SelectorMixin, ClassifierMixin, BaseEstimator):
    """Selects whole groups of features for all classes at once, and classifies with them.

    Parameters
    ----------
    groups : the size of consecutive groups, or an array with each feature's group label.
    n_groups : the number of groups to keep. tau falls along a warm-started path until that many are in.
    tau : the weight of the group penalty. If given, the path ends there and `n_groups` is ignored.
    mu : the weight of the ridge penalty.
    tol : the slack in the optimality conditions, as a share of tau.
    max_iter : the most working sets for the last point of the path.

    Attributes
    ----------
    groups_ : the labels of the kept groups, heaviest first.
    coef_ : (classes, features), the minimiser at `tau_`. It may use a few more groups than are kept.
    intercept_, classes_, tau_ : the rest of the solution.
    path_ : tau and the number of groups in use, for each point of the path.
    """

    _parameter_constraints: ClassVar[dict] = {
        "groups": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "n_groups": [Interval(Integral, 1, None, closed="left")],
        "tau": [Interval(Real, 0, None, closed="neither"), None],
        "mu": [Interval(Real, 0, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        groups: int | ArrayLike = 1,
        *,
        n_groups: int = 32,
        tau: float | None = None,
        mu: float = 1e-3,
        tol: float = 1e-2,
        max_iter: int = 1000,
    ) -> None:
        self.groups = groups
        self.n_groups = n_groups
        self.tau = tau
        self.mu = mu
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._validate_params()
        samples, classes = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(classes)
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise ValueError("MCGroupLasso needs two classes or more, and got one class")
        targets = np.where(classes[:, None] == self.classes_, 1, -1).astype(samples.dtype)

        labels = self._group_labels()
        order = np.argsort(labels, kind="stable")
        names, starts = np.unique(labels[order], return_index=True)
        rows = samples.T[order]
        rows -= rows.mean(axis=1, keepdims=True)
        weights = self._follow_path(_Columns(rows, starts), targets - targets.mean(axis=0))

        self.coef_ = np.zeros((len(self.classes_), self.n_features_in_), samples.dtype)
        for group, block in weights.items():
            self.coef_[:, labels == names[group]] = block.T
        self.intercept_ = targets.mean(axis=0) - self.coef_ @ samples.mean(axis=0)
        ranked = sorted(weights, key=lambda group: -np.linalg.norm(weights[group]))
        self.groups_ = names[ranked[: self.n_groups] if self.tau is None else ranked]
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Each class's output; for two classes, the second one's alone."""
        outputs = self._outputs(X)
        return outputs[:, 1] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(self._group_labels(), self.groups_)

    def _group_labels(self) -> np.ndarray:
        labels = np.asarray(self.groups)
        if labels.ndim == 0:
            return np.arange(self.n_features_in_) // labels
        if labels.shape != (self.n_features_in_,):
            raise ValueError(f"groups has {labels.size} labels for {self.n_features_in_} features")
        return labels

    def _follow_path(self, design: _Columns, targets: np.ndarray) -> dict[int, np.ndarray]:
        """The weights of each group in use. The solver's functional is n / 2 times ours."""
        half = len(targets) / 2
        solver = GroupLasso(design, targets, ridge=2 * half * self.mu)
        largest = solver.largest_tau / half
        last = largest * _PATH_END if self.tau is None else self.tau
        wanted = min(self.n_groups, len(design.blocks)) if self.tau is None else np.inf
        self.path_: list[tuple[float, int]] = []
        self.tau_, converged = largest, True

        def reached() -> bool:
            return self.tau_ <= last or len(solver.weights) >= wanted

        while not (self.path_ and reached()):
            self.tau_ = max(self.tau_ * _DECAY, last)
            solver.solve(self.tau_ * half, tolerance=0.01, rounds=1)  # rough, if it only warms the next point
            if reached():
                converged = solver.solve(self.tau_ * half, tolerance=self.tol, rounds=self.max_iter)
            self.path_.append((self.tau_, len(solver.weights)))
        self.n_iter_ = len(self.path_)
        if not converged:
            warnings.warn("the optimality conditions do not hold: raise max_iter", ConvergenceWarning, stacklevel=3)
        return solver.weights
