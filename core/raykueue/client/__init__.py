"""All the I/O with a cluster, through the `kubernetes` package."""
