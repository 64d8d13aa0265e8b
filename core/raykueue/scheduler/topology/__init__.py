"""This package finds nodes for pods, as in Kueue's `tas_flavor_snapshot.go`."""
