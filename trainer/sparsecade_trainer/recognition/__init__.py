"""Selecting LBP groups, learning the background statistics, and enrolling people."""

from sparsecade_trainer.recognition.enrolment import Enrolment, enroll
from sparsecade_trainer.recognition.mc_group_lasso import MCGroupLasso

__all__ = ["Enrolment", "MCGroupLasso", "enroll"]
