"""The linear SVM that the paper fits to selected features (section IV-A.3)."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC


def linear_svm(
    samples: np.ndarray,
    positive: np.ndarray,
    held_samples: np.ndarray,
    held_positive: np.ndarray,
    costs: Sequence[float] = (0.01, 0.1, 1.0),
) -> LinearSVC:
    """The SVM on scaled `samples` (n, features) whose C gives the largest ROC area on the validation set."""
    fits = [LinearSVC(C=cost, dual=False, class_weight="balanced").fit(samples, positive) for cost in costs]
    return max(fits, key=lambda svm: roc_auc_score(held_positive, svm.decision_function(held_samples)))
