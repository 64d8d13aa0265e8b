"""One adapter for each kind of work, and one for any kind that has none."""
