"""What one Workload would get: its flavors, its nodes and its victims."""
