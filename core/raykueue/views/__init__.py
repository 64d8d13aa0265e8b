"""A view answers for many things at once: queues, cohorts, capacity, dashboards or submissions."""
