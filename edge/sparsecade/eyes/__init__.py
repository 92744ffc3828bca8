"""Where a face's eyes are, and the face turned upright. docs/eyes.md describes the steps."""

from sparsecade.eyes.face import Face
from sparsecade.eyes.finder import EyeFinder

__all__ = ["EyeFinder", "Face"]
