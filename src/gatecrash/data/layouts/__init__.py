"""The layouts in which the field stores graphs."""
