"""The training report: one HTML file, with no scripts and no links, that shows what a model learnt."""

from sparsecade_trainer.report.page import is_report, write_report

__all__ = ["is_report", "write_report"]
