"""How built-in models learn."""
