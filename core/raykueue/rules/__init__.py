"""Admission rules, which take an object and facts, and give changes and findings."""
