"""Runs a trace's formulas on the rows that an injection changes and that lead to a target."""
