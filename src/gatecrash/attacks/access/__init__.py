"""What an attack is handed under each access."""
