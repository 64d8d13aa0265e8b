"""The timeline of one piece of work. The history has it whole, and Events and conditions a part."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from raykueue.causes import Cause, cause_named, verdict_named
from raykueue.diagnosis.explanation import Explanation
from raykueue.diagnosis.readers import Reader
from raykueue.history.records import Moment, WorkRecord
from raykueue.k8s import resources
from raykueue.k8s.history_api import status_in
from raykueue.k8s.objects import NO_TIME, created_at, uid_of
from raykueue.kueue.messages import naming_preemptor, preemptor_in
from raykueue.kueue.workloads import ENDED, POD_GROUP, Identity, Workload
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.work import Work

# An Event and a condition of the same step are written a moment apart.
_SAME_STEP = timedelta(seconds=2)
# The ReplicaSet, the pod and the Workload each add a hash to the name.
_OF_A_REPLICA = re.compile(r"(-[a-z0-9]+){3}")


def record_uid(work: Work) -> str:
    """Return the key of its record. A pod group has no UID, and its name can be used again."""
    if work.kind != POD_GROUP:
        return uid_of(work.obj)
    return work.workload.uid if work.workload else ""


def record_of(state: ClusterState, work: Work) -> WorkRecord | None:
    item = state.get(resources.WORK_RECORDS, record_uid(work), work.namespace)
    return status_in(item, WorkRecord) if item else None


def with_first_cause(found: Explanation | None, record: WorkRecord) -> Explanation | None:
    """Return the recorded cause of a failure, once the pods and Events that showed it are gone."""
    cause, verdict = cause_named(record.cause), verdict_named(record.verdict)
    if not (found and found.cause == Cause.JOB_FAILED and record.has_ended):
        return found
    if cause in (None, Cause.JOB_FAILED):
        return found
    return Explanation(cause, record.message, output=record.output, other_verdict=verdict)


def timeline(state: ClusterState, chains: Chains, work: Work) -> list[Moment]:
    shown = _as_the_cluster_shows(state, chains, work)
    if not (record := record_of(state, work)):
        return shown
    # The cluster may show what the monitor missed, or has yet to write.
    more = [moment for moment in shown if not any(_is_same(moment, it) for it in record.timeline)]
    return sorted([*record.timeline, *more], key=lambda moment: moment.at or record.created)


def _is_same(shown: Moment, recorded: Moment) -> bool:
    if {shown.type, recorded.type} != {"Admitted", "Scaled"} and shown.type != recorded.type:
        return False
    if not (shown.at and recorded.at) or shown.type in ENDED:
        return True
    return abs(shown.at - recorded.at) <= _SAME_STEP


def _as_the_cluster_shows(state: ClusterState, chains: Chains, work: Work) -> list[Moment]:
    moments = [Moment(created_at(work.obj), "Submitted")]
    if work.workload:
        moments += _of_workload(state, chains, work.workload, work.admitted_at)
    if work.kind == "Deployment":
        moments += _evictions_of_gone_pods(state, chains, work)
        moments.sort(key=lambda moment: moment.at or NO_TIME)
    if work.finished_at:
        moments.append(Moment(work.finished_at, work.state))
    return moments


def preemptor(state: ClusterState, uids: tuple[str, str] | None) -> Identity | None:
    return uids and (state.jobs_by_uid.get(uids[0]) or state.jobs_by_uid.get(uids[1]))


def with_names(state: ClusterState, message: str, reader: Reader) -> str:
    """Return one of Kueue's messages, with the preemptor's name in place of its UIDs."""
    job = preemptor(state, preemptor_in(message))
    return naming_preemptor(message, job and reader.identity(job))


def _evictions_of_gone_pods(state: ClusterState, chains: Chains, work: Work) -> list[Moment]:
    """Kueue deletes a Deployment's pod to evict it, and its Workload goes with it."""
    stem = f"pod-{work.name}"
    shown = work.workload and work.workload.name
    by_message = {
        event.message: Moment(
            event.at, "Evicted", event.message, preemptor(state, preemptor_in(event.message))
        )
        for name in chains.names_with_events(work.namespace, "Workload", stem)
        if name != shown and _OF_A_REPLICA.fullmatch(name.removeprefix(stem))
        for event in chains.events_named(work.namespace, "Workload", name)
        if event.reason.startswith("EvictedDueTo") and event.at >= (created_at(work.obj) or NO_TIME)
    }
    return list(by_message.values())


def _of_workload(
    state: ClusterState, chains: Chains, workload: Workload, admitted_at: datetime | None
) -> Iterator[Moment]:
    seen = [
        Moment(event.at, "Admitted")
        if event.reason == "Admitted"
        else Moment(event.at, "Evicted", event.message)
        for event in chains.events_of(
            state.get(resources.WORKLOADS, workload.name, workload.namespace)
        )
        if event.reason == "Admitted" or event.reason.startswith("EvictedDueTo")
    ]
    eviction = workload.last_eviction
    if eviction and not any(moment.type == "Evicted" for moment in seen):
        # A Workload that is being stopped has not been admitted since.
        seen.insert(
            len(seen) if workload.eviction else max(0, len(seen) - 1),
            Moment(eviction.since, "Evicted", eviction.message),
        )
    if admitted_at and not any(
        moment.type == "Admitted" and moment.at and abs(moment.at - admitted_at) < _SAME_STEP
        for moment in seen
    ):
        before = [
            moment
            for moment in seen
            if not moment.at
            or moment.at < admitted_at
            or (moment.at == admitted_at and not workload.eviction)
        ]
        seen.insert(len(before), Moment(admitted_at, "Admitted"))
    for previous, moment in zip([None, *seen], seen, strict=False):
        # Kueue admits each new size of an elastic job as a Workload of its own.
        if workload.replaces and previous and previous.type == moment.type == "Admitted":
            yield replace(moment, type="Scaled")
            continue
        yield replace(moment, by=preemptor(state, preemptor_in(moment.message)))
