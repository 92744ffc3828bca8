"""Selecting LBP groups, learning the background statistics, and enrolling people."""
