"""Boxes, labels, scanned regions, zones and lines, drawn on a copy of the picture."""

from sparsecade.drawing.overlay import draw

__all__ = ["draw"]
