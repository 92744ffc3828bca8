"""Training, evaluation and enrolment: the workstation side of sparsecade."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparsecade_trainer.selection.selector import ThreeStageSelector
    from sparsecade_trainer.training import train

__all__ = ["ThreeStageSelector", "train"]

_HOMES = {"ThreeStageSelector": "selection.selector", "train": "training"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
