"""Training the eye finder: the eye-pair cascade, and the regression that refines its result."""
