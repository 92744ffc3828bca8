"""Feature selection by sparsity, one file for each step. docs/selection.md maps them to the paper."""
