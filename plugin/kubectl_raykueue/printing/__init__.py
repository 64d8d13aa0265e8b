"""Answers turned into text. Nothing here decides anything."""
