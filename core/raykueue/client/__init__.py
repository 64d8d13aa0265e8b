"""All the I/O with a cluster, which goes through the `kubernetes` package."""
