"""Judging and fixing manifests before they are applied."""
