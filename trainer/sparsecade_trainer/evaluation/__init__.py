"""Measuring a model: matching boxes, recall, precision and average precision, on test sets and in validation."""

from sparsecade_trainer.evaluation.measure import evaluate

__all__ = ["evaluate"]
