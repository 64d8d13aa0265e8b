"""Where each kind of news goes, and the end of old records."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select, tuple_

from raykueue_monitor.store import jobs, quotas, sight, spans, tables, traces
from raykueue_monitor.store import news as told

OUTPUT_IS_KEPT_FOR = timedelta(days=30)
_PRUNED_AT_ONCE = 500


def write(connection: Connection, news: told.News) -> None:
    match news:
        case told.JobSeen():
            jobs.note_job(connection, news)
        case told.JobGone():
            jobs.note_gone(connection, news)
        case told.StepSeen():
            jobs.note_step(connection, news)
        case told.Sampled():
            jobs.note_samples(connection, news)
        case told.OutputSeen():
            jobs.note_output(connection, news)
        case told.HoldingSeen():
            spans.note_holding(connection, news)
        case told.RunEnded():
            spans.note_end(connection, news)
        case told.EarlierRuns():
            spans.note_earlier_runs(connection, news)
        case told.Traced():
            traces.note_traced(connection, news)
        case told.QuotasSeen():
            quotas.note_quotas(connection, news)
        case told.Bookmarks():
            sight.note_bookmarks(connection, news)
        case told.Listed():
            spans.cut_unlisted(connection, news)
            jobs.note_unlisted(connection, news)
            if news.has_gap:
                sight.note_gap(connection, sight.seen_until(connection), news.at.timestamp())


def prune(connection: Connection, now: datetime, kept_for: timedelta) -> bool:
    """Delete some of what is too old, and return whether there may be more."""
    oldest = (now - kept_for).timestamp()
    if 0 < sight.beginning(connection) < oldest:
        sight.note_gap(connection, 0, oldest)
    for table in (tables.quotas, tables.gaps):
        connection.execute(delete(table).where(table.c.ended < oldest))
    old = select(tables.jobs.c.uid).where(
        tables.jobs.c.created < oldest, tables.jobs.c.ended_at < oldest
    )
    uids = connection.scalars(old.limit(_PRUNED_AT_ONCE)).all()
    for table in (tables.steps, tables.efficiencies, tables.outputs):
        connection.execute(delete(table).where(table.c.job.in_(uids)))
    counts = [connection.execute(delete(tables.jobs).where(tables.jobs.c.uid.in_(uids))).rowcount]
    for column, limit in (
        (tables.spans.c.latest, oldest),
        (tables.traced_jobs.c.created, oldest),
        (tables.outputs.c.at, (now - OUTPUT_IS_KEPT_FOR).timestamp()),
    ):
        key = column.table.primary_key
        some = select(*key).where(column < limit).limit(_PRUNED_AT_ONCE)
        counts.append(
            connection.execute(delete(column.table).where(tuple_(*key).in_(some))).rowcount
        )
    return _PRUNED_AT_ONCE in counts
