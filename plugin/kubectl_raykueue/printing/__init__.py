"""This package turns answers into text. Nothing here decides anything."""
