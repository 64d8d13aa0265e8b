"""Nodes for pods, as in Kueue's `tas_flavor_snapshot.go`."""
