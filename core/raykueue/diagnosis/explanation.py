"""An explanation is a cause in words, with the next step."""

from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.assumptions import Assumption
from raykueue.causes import Cause, End, Seen, Trait, Verdict
from raykueue.k8s.objects import NO_TIME
from raykueue.scheduler.obstacles import Shortfall
from raykueue.state.work import Work
from raykueue.text import age, sentence

# Arguments for kubectl.
Step = tuple[str, ...]

# Stands in a step for the kind, name and namespace of the object in question.
THIS = "<this>"
WATCH = ("raykueue", "status", THIS, "--watch")
HOW_TO_REPORT = "Please report it, with the output of `kubectl raykueue snapshot`."
EDIT = ("edit", THIS)
DELETE = ("delete", THIS)
DESCRIBE = ("describe", THIS)
LOGS = ("raykueue", "logs", THIS)
DOCTOR = ("raykueue", "doctor")


class ContainerLog(NamedTuple):
    pod: str
    container: str
    # It is that of the run before the last restart.
    is_previous: bool = False


class Explanation(NamedTuple):
    # None where there is something to say, but no cause to be sure of.
    cause: Cause | None
    message: str
    step: Step = ()
    shortfall: Shortfall | None = None
    blocked_by: str | None = None
    other_verdict: Verdict | None = None
    # Something tries again and may yet succeed, though the verdict is not `wait`.
    may_pass: bool = False
    # The lines of the program's own text that the message sums up.
    output: tuple[str, ...] = ()
    # This is the log that shows the fault, where it is a container's.
    log: ContainerLog | None = None
    assumptions: tuple[Assumption, ...] = ()
    # The cause is Kueue's, where the model expects another.
    model_differs: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return self.other_verdict or (self.cause.verdict if self.cause else None)

    @property
    def ends_with_room(self) -> bool:
        return bool(self.cause and self.cause.end == End.WITH_ROOM)

    @property
    def shows_an_error(self) -> bool:
        """Whether it rests on a container's exit or the program's output, which do not last."""
        return bool(self.log or self.output)

    @property
    def is_from_ray(self) -> bool:
        return bool(self.cause and self.cause.seen == Seen.RAY)

    def has(self, any_of: Trait) -> bool:
        return bool(self.cause and self.cause.has(any_of))


class Patience(NamedTuple):
    """Most steps end by themselves. One that has gone on for too long will not."""

    now: datetime
    limit: timedelta

    def is_spent(self, since: datetime | None) -> bool:
        return bool(since and since != NO_TIME and self.now - since > self.limit)

    def within(self, limit: timedelta) -> "Patience":
        """Return less patience, for a step that is quick whenever it works at all."""
        return self._replace(limit=min(self.limit, limit))

    def judge(
        self, found: Explanation, since: datetime | None, later: Verdict = Verdict.ASK_ADMIN
    ) -> Explanation:
        if not self.is_spent(since):
            return found._replace(other_verdict=Verdict.WAIT)
        message = f"{sentence(found.message)} That has lasted {age(since, self.now)}."
        return found._replace(message=message, other_verdict=later)


def step_for(work: Work, step: Step) -> Step:
    """Put the work's kind, name and namespace where the step has `THIS`."""
    is_ours = step[:1] == ("raykueue",)
    target = (work.reference, "-n", work.namespace) if is_ours else work.target
    words: list[str] = []
    for word in step:
        words += target if word == THIS else [word]
    return tuple(words)


def merge_patch(*target: str, change: str) -> Step:
    return "patch", *target, "--type=merge", "-p", change
