"""Graphs from a node table and an edge table."""
