"""Connecting to the API server: discovery, lists and watches."""
