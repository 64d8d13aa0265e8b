"""One view of Kueue over all its API versions: queues, quota, shares and order."""
