"""Failures that reach people as one line."""


class RaykueueError(Exception):
    """The message names the cause, and is shown without a traceback."""
