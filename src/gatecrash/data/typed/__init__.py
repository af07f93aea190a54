"""Graphs with several types of node or of edge, from tables and for every layout that has them."""
