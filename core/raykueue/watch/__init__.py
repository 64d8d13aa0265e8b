"""Following a cluster as it changes, and the monitor's Events."""
