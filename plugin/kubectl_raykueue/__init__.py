"""This is the kubectl plugin."""
