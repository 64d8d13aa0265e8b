"""These failures reach people as one line."""


class RaykueueError(Exception):
    """The message names the cause, and is shown without a traceback."""


class ApiError(RaykueueError):
    """The API server answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(RaykueueError):
    """The API server gave no answer."""


class RayUnanswered(RaykueueError):
    """A Ray head gave no usable answer. The message reads on from "Ray could not be asked, as"."""


class RayRefused(RayUnanswered):
    """The user lacks a right or a token, so asking again would not help."""
