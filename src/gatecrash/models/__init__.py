"""Built-in models, their training and files, and the wrapper around a user's model."""
