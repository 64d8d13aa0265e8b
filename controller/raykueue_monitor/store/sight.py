"""How far the monitor has seen, and when it could not."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select

from raykueue.client.informer import Bookmark
from raykueue.history.runs import Gap
from raykueue.k8s.resources import WORKLOADS
from raykueue_monitor.store.news import Bookmarks
from raykueue_monitor.store.tables import bookmarks, gaps, seconds, time_of


def last_bookmarks(connection: Connection) -> dict[str, Bookmark]:
    rows = connection.execute(select(bookmarks))
    return {name: Bookmark(version, time_of(at)) for name, version, at in rows}


def seen_until(connection: Connection) -> float:
    """Return the time up to which every Workload's changes are recorded, or 0 in a new history."""
    query = select(bookmarks.c.at).where(bookmarks.c.list == WORKLOADS.full_name)
    return connection.scalar(query) or beginning(connection)


def beginning(connection: Connection) -> float:
    return connection.scalar(select(gaps.c.ended).where(gaps.c.began == 0)) or 0


def note_bookmarks(connection: Connection, news: Bookmarks) -> None:
    stored = last_bookmarks(connection)
    for name, (version, at) in news.by_list.items():
        if name not in stored or at >= stored[name].at:
            connection.execute(delete(bookmarks).where(bookmarks.c.list == name))
            connection.execute(
                insert(bookmarks), {"list": name, "version": version, "at": at.timestamp()}
            )


def note_gap(connection: Connection, began: float, ended: float) -> None:
    if began < ended:
        known = connection.scalar(select(func.max(gaps.c.ended)).where(gaps.c.began == began))
        connection.execute(delete(gaps).where(gaps.c.began == began))
        connection.execute(insert(gaps), {"began": began, "ended": max(ended, known or 0)})


def gaps_between(connection: Connection, start: datetime, end: datetime) -> list[Gap]:
    query = select(gaps).where(gaps.c.ended > start.timestamp(), gaps.c.began < end.timestamp())
    rows = connection.execute(query.order_by(gaps.c.began))
    return [Gap(time_of(began), time_of(ended)) for began, ended in rows]


def unseen_stop(connection: Connection, stopped_at: datetime | None) -> float | None:
    """Return it, unless the work was still seen after that pod had stopped."""
    is_unseen = stopped_at and stopped_at.timestamp() >= int(seen_until(connection))
    return seconds(stopped_at) if is_unseen else None
