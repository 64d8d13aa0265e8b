"""Whom a Workload would evict, as in Kueue's `pkg/scheduler/preemption`."""
