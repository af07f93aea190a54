"""What the evaluations found, as plain values. `report` draws them, and `evaluate` makes and saves them."""
