"""Kueue's scheduler and nothing else: its snapshot, flavor assignment, preemption and cycle."""
