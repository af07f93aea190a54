"""From a user's model to a classifier that gives repeatable logits."""
