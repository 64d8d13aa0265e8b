"""Turning answers into text. Nothing here decides anything."""
