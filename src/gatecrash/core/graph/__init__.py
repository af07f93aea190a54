"""The graph under audit, and what follows from it."""
