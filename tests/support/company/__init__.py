"""A made-up company with four teams, its GPUs and its last week, for the web page."""
