"""Figures computed from a model's scores."""
