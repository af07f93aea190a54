"""Limits that keep fake rows like real ones."""
