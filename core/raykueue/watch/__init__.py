"""This package follows a cluster as it changes, and has the monitor's Events."""
