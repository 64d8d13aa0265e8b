"""What the monitor has seen, for the store to merge with what it has.

Each can be told twice, or by two monitors, and still counts once.
"""

from collections.abc import Mapping, Sequence, Set
from datetime import datetime

from msgspec import Struct

from raykueue.client.informer import Bookmark
from raykueue.history.efficiency import Efficiency
from raykueue.history.quota import Quota
from raykueue.history.records import KeptOutput, Moment, WorkRecord
from raykueue.history.runs import Holding, Run


class JobSeen(Struct, frozen=True):
    record: WorkRecord
    # Its message rests on a container's exit or the program's output.
    shows_an_error: bool = False
    # This is its last version, or only its Workload, and so no sign that the job is there.
    is_gone: bool = False


class JobGone(Struct, frozen=True):
    job: str
    at: datetime
    # As those of RunEnded.
    is_unseen: bool = False
    stopped_at: datetime | None = None


class StepSeen(Struct, frozen=True):
    job: str
    # Empty for a step that says how the job stands, which counts only if that has changed.
    key: str
    step: Moment


class HoldingSeen(Struct, frozen=True):
    """A Workload holds this from now on."""

    workload: str
    # The run as it began.
    run: Run
    at: datetime
    held: Holding
    # The change was made at some time since the last bookmark.
    is_late: bool
    # The run names its job as a diagnosis has, and not only as its Workload does.
    is_named: bool


class RunEnded(Struct, frozen=True):
    workload: str
    run: Run
    # Nothing says when, so it is cut where it was last seen.
    is_unseen: bool = False
    # When its last pod was stopped, which tells after all if that was not seen either.
    stopped_at: datetime | None = None


class Listed(Struct, frozen=True):
    """All that there is. What the store has beyond this has ended unseen."""

    at: datetime
    # Changes may have been missed since the last bookmark.
    has_gap: bool
    # Each is a Workload's UID and the start of its run.
    runs: Set[tuple[str, datetime]]
    jobs: Set[str]


class EarlierRuns(Struct, frozen=True):
    """What a listed Workload's status shows of its runs that were evicted, the latest first."""

    workload: str
    runs: Sequence[Run]
    current_start: datetime | None
    evictions: int
    preemptions: int


class Traced(Struct, frozen=True):
    workload: str
    kind: str
    cluster_queue: str
    outcome: str
    created: datetime
    cells: Mapping[str, object]


class QuotasSeen(Struct, frozen=True):
    at: datetime
    quotas: Sequence[Quota]


class Sampled(Struct, frozen=True):
    job: str
    summary: Efficiency


class OutputSeen(Struct, frozen=True):
    job: str
    output: KeptOutput


class Bookmarks(Struct, frozen=True):
    by_list: Mapping[str, Bookmark]


News = (
    JobSeen
    | JobGone
    | StepSeen
    | HoldingSeen
    | RunEnded
    | Listed
    | EarlierRuns
    | Traced
    | QuotasSeen
    | Sampled
    | OutputSeen
    | Bookmarks
)
