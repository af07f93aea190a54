"""What the attacker wants, what it may add, and what it did add."""
