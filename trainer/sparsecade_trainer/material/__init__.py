"""What training draws on: crops of the objects in memory, backgrounds on disk, and the held-out side of both."""

from sparsecade_trainer.material.preparation import Material, Origin, prepare
from sparsecade_trainer.material.spool import Background, Backgrounds

__all__ = ["Background", "Backgrounds", "Material", "Origin", "prepare"]
