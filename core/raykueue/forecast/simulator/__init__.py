"""The scheduler, run until nothing moves, and the ways to spare it work."""
