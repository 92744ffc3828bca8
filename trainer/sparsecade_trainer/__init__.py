"""Training, evaluation and enrolment: the workstation side of sparsecade."""
