"""The workstation commands."""
