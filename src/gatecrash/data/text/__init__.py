"""Columns of text, and the numbers, classes and splits that they hold."""
