"""A graph on disk: a folder of plain arrays, which are mapped into memory and never loaded."""
