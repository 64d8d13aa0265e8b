"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jobs",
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
        Column("output", Text, nullable=False),
        Column("wants_gpus", Boolean, nullable=False),
        Column("created", Double, nullable=False),
        Column("waiting_since", Double),
        Column("finished_at", Double),
        Column("deleted_at", Double),
        Column("went_unseen", Boolean, nullable=False),
        Column("ended_at", Double, nullable=False),
    )
    op.create_index("jobs_by_deletion", "jobs", ["deleted_at"])
    op.create_index("jobs_by_name", "jobs", ["name"])
    op.create_index("jobs_by_namespace", "jobs", ["namespace", "created", "uid", "ended_at"])
    op.create_index("jobs_by_time", "jobs", ["created", "uid", "ended_at"])
    op.create_index("jobs_by_user", "jobs", ["submitted_by", "created"])
    op.create_table(
        "spans",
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
        Column("held", Text, nullable=False),
        Column("least_held", Text),
        Column("waited", Double),
        Column("is_idle", Boolean),
        Column("starting_seconds", Double, nullable=False),
        Column("was_preempted", Boolean, nullable=False),
        Column("was_partly_preempted", Boolean, nullable=False),
        Column("is_partial", Boolean, nullable=False),
        Column("is_cut", Boolean, nullable=False),
        Column("earliest", Double, nullable=False),
        Column("latest", Double, nullable=False),
        Column("measured_gpu_seconds", Double, nullable=False),
        Column("computed_gpu_seconds", Double, nullable=False),
    )
    op.create_index("spans_by_job", "spans", ["job"])
    op.create_index("spans_by_start", "spans", ["earliest"])
    op.create_index("spans_by_time", "spans", ["latest", "earliest"])
    op.create_table(
        "steps",
        Column("job", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("at", Double, nullable=False),
        Column("type", Text, nullable=False),
        Column("cause", Text, nullable=False),
        Column("message", Text, nullable=False),
        Column("preemptor", Text),
    )
    op.create_table(
        "traced_jobs",
        Column("workload", Text, primary_key=True),
        Column("namespace", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("cluster_queue", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("created", Double, nullable=False),
        Column("seconds", BigInteger, nullable=False),
        Column("cells", Text, nullable=False),
    )
    op.create_index("traced_jobs_by_namespace", "traced_jobs", ["namespace", "created", "workload"])
    op.create_index("traced_jobs_by_time", "traced_jobs", ["created", "workload"])
    op.create_table(
        "efficiencies",
        Column("job", Text, primary_key=True),
        Column("utilization", Double),
        Column("summary", Text, nullable=False),
    )
    op.create_table(
        "outputs",
        Column("job", Text, primary_key=True),
        Column("at", Double, nullable=False),
        Column("title", Text, nullable=False),
        Column("text", Text, nullable=False),
    )
    op.create_index("outputs_by_time", "outputs", ["at"])
    op.create_table(
        "quotas",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("began", Double, primary_key=True),
        Column("ended", Double, nullable=False),
        Column("parent", Text, nullable=False),
        Column("gpus", Text, nullable=False),
    )
    op.create_table(
        "gaps",
        Column("began", Double, primary_key=True),
        Column("ended", Double, nullable=False),
    )
    op.create_table(
        "bookmarks",
        Column("list", Text, primary_key=True),
        Column("version", Text, nullable=False),
        Column("at", Double, nullable=False),
    )
