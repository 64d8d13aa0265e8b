"""Failures that reach people as one line."""


class RaykueueError(Exception):
    """A failure whose message names the cause, and is shown without a traceback."""


class ApiError(RaykueueError):
    """A refusal by the API server."""

    def __init__(self, status: int, message: str, said: str = "") -> None:
        super().__init__(message)
        self.status = status
        # The server's own words, without the request.
        self.said = said or message


class Forbidden(RaykueueError):
    """The lack of a right to list what an answer needs."""


class WorkNotFound(RaykueueError):
    """The lack of any work of that name, which may once have been there."""


class NoHistory(RaykueueError):
    """The lack of a history, as on a cluster with no monitor."""


class HistoryDown(RaykueueError):
    """A history that is there, and that does not answer."""


class Unreachable(RaykueueError):
    """The lack of any answer from the API server."""


class RayUnanswered(RaykueueError):
    """No usable answer from a Ray head. Its message follows "Ray could not be asked, as"."""


class RayRefused(RayUnanswered):
    """A missing right or token, so that asking again would not help."""
