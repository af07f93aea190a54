"""The built-in models and their files."""
