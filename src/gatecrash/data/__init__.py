"""Named data sets and generated graphs."""
