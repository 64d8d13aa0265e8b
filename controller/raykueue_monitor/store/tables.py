"""The tables as they are today. `migrations/` makes them, and a test holds the two together.

Times are seconds since 1970, in UTC.
"""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

# The end of what has not ended. Unlike NULL, it needs no second condition in a range.
OPEN = 1e12

metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("submitted_by", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("cluster_queue", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("message", Text, nullable=False),
    # A JSON list of lines.
    Column("output", Text, nullable=False),
    Column("wants_gpus", Boolean, nullable=False),
    Column("created", Double, nullable=False),
    Column("waiting_since", Double),
    Column("finished_at", Double),
    Column("deleted_at", Double),
    # It went unseen, at that time or before.
    Column("went_unseen", Boolean, nullable=False),
    # The earlier of finished_at and deleted_at.
    Column("ended_at", Double, nullable=False),
    Index("jobs_by_time", "created", "uid", "ended_at"),
    Index("jobs_by_namespace", "namespace", "created", "uid", "ended_at"),
    Index("jobs_by_user", "submitted_by", "created"),
    Index("jobs_by_name", "name"),
    Index("jobs_by_deletion", "deleted_at"),
)

# The spans of a run follow each other with no gap and no overlap, so no second is there twice.
spans = Table(
    "spans",
    metadata,
    Column("workload", Text, primary_key=True),
    Column("run_start", Double, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("job", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("submitted_by", Text, nullable=False),
    Column("cluster_queue", Text, nullable=False),
    Column("began", Double, nullable=False),
    Column("ended", Double, nullable=False),
    # JSON, with the GPUs and millicores of each flavor, and whether there may be more GPUs.
    Column("held", Text, nullable=False),
    Column("least_held", Text),
    Column("waited", Double),
    Column("is_idle", Boolean),
    # Nearly every run is idle at first, and a span of its own for that would double the rows.
    Column("starting_seconds", Double, nullable=False),
    Column("was_preempted", Boolean, nullable=False),
    Column("was_partly_preempted", Boolean, nullable=False),
    Column("is_partial", Boolean, nullable=False),
    # Its run ended unseen, and this is when it was last seen.
    Column("is_cut", Boolean, nullable=False),
    # Where only its length is known, it lay somewhere between these.
    Column("earliest", Double, nullable=False),
    Column("latest", Double, nullable=False),
    Column("measured_gpu_seconds", Double, nullable=False),
    Column("computed_gpu_seconds", Double, nullable=False),
    Index("spans_by_time", "latest", "earliest"),
    Index("spans_by_job", "job"),
    Index("spans_by_start", "earliest"),
)

steps = Table(
    "steps",
    metadata,
    Column("job", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("type", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("message", Text, nullable=False),
    # JSON, with the kind, namespace and name of the work that preempted it.
    Column("preemptor", Text),
)

# A row of a trace for each Workload that has ended.
traced_jobs = Table(
    "traced_jobs",
    metadata,
    Column("workload", Text, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("cluster_queue", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("seconds", BigInteger, nullable=False),
    Column("cells", Text, nullable=False),
    Index("traced_jobs_by_time", "created", "workload"),
    Index("traced_jobs_by_namespace", "namespace", "created", "workload"),
)

efficiencies = Table(
    "efficiencies",
    metadata,
    Column("job", Text, primary_key=True),
    Column("utilization", Double),
    Column("summary", Text, nullable=False),
)

outputs = Table(
    "outputs",
    metadata,
    Column("job", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("title", Text, nullable=False),
    Column("text", Text, nullable=False),
    Index("outputs_by_time", "at"),
)

quotas = Table(
    "quotas",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("began", Double, primary_key=True),
    Column("ended", Double, nullable=False),
    Column("parent", Text, nullable=False),
    # JSON, with the GPUs of each flavor.
    Column("gpus", Text, nullable=False),
)

# The one that begins at 0 ends where the history begins.
gaps = Table(
    "gaps",
    metadata,
    Column("began", Double, primary_key=True),
    Column("ended", Double, nullable=False),
)

# Every change to these lists is recorded, up to this version.
bookmarks = Table(
    "bookmarks",
    metadata,
    Column("list", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("at", Double, nullable=False),
)


def seconds(at: datetime | None) -> float | None:
    return at.timestamp() if at else None


def time_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def text(said: str) -> str:
    """Return it without the one character that PostgreSQL cannot store."""
    return said.replace("\0", "\N{REPLACEMENT CHARACTER}")
