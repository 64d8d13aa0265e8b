"""This is the admission webhook."""
