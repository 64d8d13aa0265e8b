"""Work that is named on the command line, and is no longer in the cluster."""

from typing import NamedTuple

from kubectl_raykueue.cli.references import NAME, Reference
from kubectl_raykueue.sources.source import Source
from raykueue.diagnosis.deleted import record_in_events
from raykueue.errors import Forbidden, HistoryDown, NoHistory, RaykueueError, WorkNotFound
from raykueue.history.records import WorkRecord
from raykueue.k8s.resources import EVENTS, WORKLOADS
from raykueue.kinds.registry import adapter_named
from raykueue.state.listings import Read

_MOST_COUNTED = 20


class Deleted(NamedTuple):
    record: WorkRecord
    is_from_history: bool
    notices: list[str]


def find_deleted(
    source: Source, namespace: str, reference: Reference, not_found: WorkNotFound | Forbidden
) -> Deleted:
    """Return the newest work of that name, or raise the error that sent us here."""
    kind, name = reference
    notices = []
    try:
        history = source.history()
        records, has_more, _ = history.records(namespace, _MOST_COUNTED, kind=kind, name=name)
    except NoHistory:
        pass
    except HistoryDown as error:
        notices.append(str(error))
    else:
        if records and not (records[0].deleted_at or _is_seen_to_be_gone(source, records[0])):
            # It may be of a kind that this user cannot list.
            said = (
                f"the history has {records[0].identity} as {records[0].state}, and not as deleted"
            )
            raise RaykueueError(f"{not_found}; {said}")
        if len(records) > 1:
            count = f"more than {len(records)}" if has_more else len(records)
            notices.append(
                f"this is the newest of {count} jobs of that name; `history {name}` lists them"
            )
        if records:
            return Deleted(history.whole(records[0]), True, notices)
    read = Read(EVENTS, namespace, fields=f"involvedObject.name={name}", quiet=True)
    state = source.state(lambda _: [read] if NAME.fullmatch(name) else [])
    record = record_in_events(state, namespace, kind, name)
    if record and _is_seen_to_be_gone(source, record):
        return Deleted(record, False, notices)
    raise RaykueueError("; ".join([str(not_found), *notices]))


def _is_seen_to_be_gone(source: Source, record: WorkRecord) -> bool:
    adapter = adapter_named(record.kind)
    is_stored = adapter and adapter.resource.kind == record.kind
    resource = adapter.resource if adapter and is_stored else WORKLOADS
    read = Read(resource, record.namespace, record.name if is_stored else "", quiet=True)
    state = source.state(lambda _: [read])
    if state.listings[read].hidden:
        return False
    if is_stored:
        return not state.get(resource, record.name, record.namespace)
    return record.identity not in {workload.owner for workload in state.workloads}
