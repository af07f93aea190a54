"""The quick attacks that adversarial training runs before every step."""
