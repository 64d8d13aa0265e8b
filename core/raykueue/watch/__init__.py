"""A cluster, followed as it changes, and the monitor's Events."""
