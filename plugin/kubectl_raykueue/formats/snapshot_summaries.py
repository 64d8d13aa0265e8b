"""A snapshot lists the monitor's summaries of efficiency among its objects."""

from collections.abc import Iterable

import msgspec

from kubectl_raykueue.formats.documents import BrokenFile
from raykueue.history.efficiency import Efficiency
from raykueue.k8s.objects import Obj, describe, group_of, kind_of, text_at, uid_of
from raykueue.state.work import Work

_SUMMARY = {"apiVersion": "raykueue.io/v1", "kind": "EfficiencySummary"}


def summary_item(work: Work, summary: Efficiency) -> Obj:
    uid = uid_of(work.obj)
    name = f"{work.kind.lower()}.{work.name}"
    metadata = {"name": name, "namespace": work.namespace, "uid": f"{uid}.efficiency"}
    figures = msgspec.json.decode(msgspec.json.encode(summary))
    return _SUMMARY | {"metadata": metadata, "workUid": uid, "summary": figures}


def read_summaries(file: str, objects: Iterable[Obj]) -> dict[str, Efficiency]:
    summaries = {}
    for obj in objects:
        if (kind_of(obj), group_of(obj)) == (kind_of(_SUMMARY), group_of(_SUMMARY)):
            try:
                summaries[text_at(obj, "workUid")] = msgspec.convert(obj.get("summary"), Efficiency)
            except msgspec.ValidationError as error:
                raise BrokenFile(file, None, f"{describe(obj)}: summary: {error}") from None
    return summaries
