"""The earlier name of `LatestFrame`, until the camera and the hub use the new one."""

from sparsecade.service.preview.latest import LatestFrame as View

__all__ = ["View"]
