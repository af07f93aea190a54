"""Proven bounds on a smoothed model's accuracy."""
