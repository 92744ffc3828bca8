"""A trained cascade to compact JSON and ONNX, and back."""
