"""The rules for queues and Cohorts."""
