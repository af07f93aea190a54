"""Training that makes a model harder to fool."""
