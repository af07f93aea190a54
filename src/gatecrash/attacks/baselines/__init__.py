"""Published attacks, the R-NIA family among them."""
