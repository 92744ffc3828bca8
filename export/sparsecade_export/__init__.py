"""A trained model to compact JSON and ONNX, and back."""

from sparsecade_export.convert import Exported, export
from sparsecade_export.onnx_file import from_onnx, to_onnx

__all__ = ["Exported", "export", "from_onnx", "to_onnx"]
