"""Answers about many things at once: queues, cohorts, capacity, dashboards and submissions."""
