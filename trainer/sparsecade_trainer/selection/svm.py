"""The linear SVM that the paper fits to selected features (section IV-A.3)."""

import numpy as np
from sklearn.svm import LinearSVC


def linear_svm(samples: np.ndarray, positive: np.ndarray, cost: float, object_weight: float = 1.0) -> LinearSVC:
    """The SVM on scaled `samples` (n, features). The objects together weigh `object_weight` times the backgrounds."""
    weights = {True: object_weight * (~positive).sum() / positive.sum(), False: 1.0}
    return LinearSVC(C=cost, dual=False, class_weight=weights).fit(samples, positive)
