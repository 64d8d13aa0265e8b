"""What each ClusterQueue and Cohort owned, from and to."""

from datetime import datetime

import msgspec
from sqlalchemy import Connection, delete, insert, select, update

from raykueue.history.quota import Quota
from raykueue_monitor.store.news import QuotasSeen
from raykueue_monitor.store.tables import OPEN, quotas, time_of


def note_quotas(connection: Connection, news: QuotasSeen) -> None:
    at = news.at.timestamp()
    unstored = {(quota.kind, quota.name): (quota.parent, _written(quota)) for quota in news.quotas}
    for row in connection.execute(select(quotas).where(quotas.c.ended == OPEN)).all():
        key = row.kind, row.name
        own = quotas.c.kind == row.kind, quotas.c.name == row.name, quotas.c.began == row.began
        # Another monitor may have told of a later change already.
        if unstored.get(key) == (row.parent, row.gpus) or row.began > at:
            unstored.pop(key, None)
        elif row.began == at:
            connection.execute(delete(quotas).where(*own))
        else:
            connection.execute(update(quotas).where(*own), {"ended": at})
    for (kind, name), (parent, gpus) in unstored.items():
        row_key = {"kind": kind, "name": name, "began": at}
        connection.execute(
            insert(quotas), row_key | {"ended": OPEN, "parent": parent, "gpus": gpus}
        )


def quotas_between(connection: Connection, start: datetime, end: datetime) -> list[Quota]:
    where = quotas.c.ended > start.timestamp(), quotas.c.began < end.timestamp()
    return [
        Quota(
            row.kind,
            row.name,
            row.parent,
            msgspec.json.decode(row.gpus),
            time_of(row.began),
            None if row.ended == OPEN else time_of(row.ended),
        )
        for row in connection.execute(select(quotas).where(*where))
    ]


def _written(quota: Quota) -> str:
    return msgspec.json.encode(quota.gpus, order="sorted").decode()
