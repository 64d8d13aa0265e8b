"""Kubernetes' plain values: objects, quantities, selectors, patches, resources and durations."""
