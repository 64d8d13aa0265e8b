"""Judging and mending manifests before they are applied."""
