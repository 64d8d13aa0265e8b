"""Quota, and the work that holds it or waits for it, as Kueue's cache has them."""
