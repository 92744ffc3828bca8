"""Saving frames with the model's boxes, for a person to correct and `train --continue` to learn from."""

from sparsecade.labelling.collector import FrameCollector

__all__ = ["FrameCollector"]
