"""The service behind `sparsecade run`: cameras in, events out. docs/service.md describes it."""
