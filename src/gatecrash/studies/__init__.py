"""Grids of experiments that resume, and the papers' own studies."""
