"""Readers of graphs, named data sets and generated graphs."""
