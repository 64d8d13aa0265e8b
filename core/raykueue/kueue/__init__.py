"""Kueue's objects as frozen values, the same over all of its API versions."""
