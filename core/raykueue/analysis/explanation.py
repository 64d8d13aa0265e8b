"""A cause in words, with the next step."""

from typing import NamedTuple

from raykueue.causes import Cause, Verdict
from raykueue.scheduler.obstacles import Shortfall

# Arguments for kubectl.
Step = tuple[str, ...]

# Stands in a step for the kind, name and namespace of the object in question.
THIS = "<this>"
WATCH = ("raykueue", "status", THIS, "--watch")
EDIT = ("edit", THIS)
DOCTOR = ("raykueue", "doctor")


class Explanation(NamedTuple):
    # None where there is something to say, but no cause to be sure of.
    cause: Cause | None
    message: str
    step: Step = ()
    shortfall: Shortfall | None = None
    blocked_by: str | None = None
    other_verdict: Verdict | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.other_verdict or (self.cause.verdict if self.cause else None)


def merge_patch(*target: str, change: str) -> Step:
    return "patch", *target, "--type=merge", "-p", change
