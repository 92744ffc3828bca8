"""The linear SVM that the paper fits to selected features (section IV-A.3)."""

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from sparsecade_trainer.selection.system import Scaling

COSTS = (0.01, 0.1, 1.0)


def linear_svm(
    values: np.ndarray, positive: np.ndarray, held_values: np.ndarray, held_positive: np.ndarray
) -> tuple[np.ndarray, float]:
    """Weights and bias on the raw `values` (features, samples), with the C of the best validation ROC area."""
    scaling = Scaling.of(values)
    samples = scaling.apply(values).T
    fits = []
    for cost in COSTS:
        svm = LinearSVC(C=cost, dual=False, class_weight="balanced").fit(samples, positive)
        weights = svm.coef_[0] * scaling.gain
        fits.append((weights, float(svm.intercept_[0] - weights @ scaling.centre)))
    return max(fits, key=lambda fit: roc_auc_score(held_positive, fit[0] @ held_values))
