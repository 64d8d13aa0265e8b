"""This package says why a Workload has no quota."""
