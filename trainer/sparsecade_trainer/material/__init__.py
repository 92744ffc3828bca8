"""What training draws on: the photos on disk, their validation split, and what each recipe keeps of them in memory."""

from sparsecade_trainer.material.preparation import Material, Origin, prepare
from sparsecade_trainer.material.spool import Background, Backgrounds

__all__ = ["Background", "Backgrounds", "Material", "Origin", "prepare"]
