"""The ways to train a model, one folder each."""
