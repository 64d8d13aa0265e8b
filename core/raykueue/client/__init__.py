"""This package does all the I/O with a cluster, through the `kubernetes` package."""
