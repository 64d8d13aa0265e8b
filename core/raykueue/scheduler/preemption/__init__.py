"""This package says whom a Workload would evict, as in Kueue's `pkg/scheduler/preemption`."""
