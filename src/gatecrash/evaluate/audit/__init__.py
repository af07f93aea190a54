"""One injection against all the targets, from each of several attacks."""
