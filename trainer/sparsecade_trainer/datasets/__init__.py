"""Labelled pictures, read from the formats that labelling tools export. docs/data.md describes them."""

from sparsecade_trainer.datasets.discovery import read_backgrounds, read_dataset
from sparsecade_trainer.datasets.records import Dataset, Label, Picture, Problem

__all__ = ["Dataset", "Label", "Picture", "Problem", "read_backgrounds", "read_dataset"]
