"""Attacks on single nodes, and poisoning with them."""
