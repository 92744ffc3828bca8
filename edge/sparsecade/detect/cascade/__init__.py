"""The multi-scale scan that docs/format.md specifies."""
