"""Admission rules: an object and cluster facts in, changes and findings out."""
