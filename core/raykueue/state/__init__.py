"""A cluster as it was read at one time, and the joins between its objects."""
