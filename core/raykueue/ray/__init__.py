"""Ray objects: their kinds, labels, status and footprint."""
