"""The rules for work, and what they share."""
