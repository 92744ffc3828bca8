"""The model file: its schema, its rectangle features, its reader and the shipped models."""
