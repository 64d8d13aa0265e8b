"""What the history keeps of a diagnosis: the job's record, and the steps that it shows."""

from collections.abc import Iterator

from msgspec.structs import replace

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.admitted.first_causes import in_words
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.diagnosis.explanation import Explanation
from raykueue.diagnosis.history import preemptor, record_uid
from raykueue.history.records import CAUSE, DELETED, Moment, WorkRecord
from raykueue.k8s.objects import created_at, time_at
from raykueue.kueue.messages import preemptor_in, without_uids
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import ENDED, State, Workload
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.mishaps import What, mishaps_of
from raykueue.state.work import Work
from raykueue.text import capitalised, counted, sentence

# A tenant's program writes much of what a message says.
_LONGEST_TEXT = 2000
_MOST_LINES = 20
_OF_EVERY_START = (Cause.AWAITING_KUEUE, Cause.STILL_SUSPENDED)


def answer_to_keep(
    diagnoser: Diagnoser, row: Diagnosis, last_error: Explanation | None
) -> Explanation | None:
    """Return its explanation. A job with a short TTL loses its pods as its failure is seen."""
    found = diagnoser.own_fault(row.work) if row.cause == Cause.BEING_DELETED else row.explanation
    if not (found and found.cause == Cause.JOB_FAILED and last_error) or found.shows_an_error:
        return found
    if last_error.cause == Cause.JOB_FAILED:
        return last_error
    message = f"It has failed. {last_error.message}"
    return found._replace(message=message, output=last_error.output, log=last_error.log)


def record_from(state: ClusterState, row: Diagnosis, answer: Explanation | None) -> WorkRecord:
    work = row.work
    outcome = _outcome(work)
    ended_at = work.finished_at or work.status.ended_at or state.taken_at
    record = WorkRecord(
        record_uid(work),
        work.kind,
        work.namespace,
        work.name,
        created_at(work.obj) or state.taken_at,
        outcome,
        submitted_by=work.submitter,
        queue=work.queue,
        cluster_queue=row.cluster_queue or "",
        waiting_since=work.waiting.waiting_since if work.waiting else None,
        wants_gpus=bool(gpus(row.requests or {}, gpu_names(state).counted)),
        finished_at=ended_at if outcome in ENDED else None,
        deleted_at=time_at(work.obj, "metadata", "deletionTimestamp"),
    )
    if not (answer and answer.cause) or outcome == State.FINISHED:
        return replace(record, message=_last_word(work) if outcome in ENDED else "")
    return replace(
        record,
        cause=answer.cause,
        verdict=answer.verdict or "",
        message=without_uids(sentence(answer.message))[:_LONGEST_TEXT],
        output=tuple(line[:_LONGEST_TEXT] for line in answer.output[-_MOST_LINES:]),
    )


def _outcome(work: Work) -> str:
    """Return its state. Its own status comes first, as it may be gone before Kueue sees it."""
    if work.status.has_failed and work.status.has_ended:
        return State.FAILED
    if work.status.has_succeeded and work.status.has_ended:
        return State.FINISHED
    return DELETED if work.workload and is_of_deleted_work(work.workload) else work.state


def is_of_deleted_work(workload: Workload) -> bool:
    """Tell whether Kueue has finished it only because its job is gone."""
    return bool(workload.finished and workload.finished.reason == "OwnerNotFound")


def _last_word(work: Work) -> str:
    ending = work.workload and work.workload.finished
    said = work.job_status.message or (ending.message if ending else "")
    return read_output(said).summary[:_LONGEST_TEXT]


def standing_of(diagnoser: Diagnoser, row: Diagnosis, record: WorkRecord) -> Moment | None:
    """Return the step that says how the work now stands, unless it is only on its way."""
    work, now = row.work, diagnoser.state.taken_at
    is_on_its_way = record.cause in _OF_EVERY_START and record.verdict == Verdict.WAIT
    if record.has_ended or is_on_its_way:
        return None
    if record.cause:
        return Moment(now, CAUSE, record.message, cause=record.cause)
    is_started = work.holds_quota or work.state == State.UNMANAGED
    return Moment(now, "Running") if is_started and diagnoser.chains.of(work).is_running else None


def dated_steps(diagnoser: Diagnoser, row: Diagnosis) -> Iterator[tuple[str, Moment]]:
    """Yield the steps that have a time of their own, each with a key that stays the same."""
    state, work = diagnoser.state, row.work
    for workload in work.workloads:
        yield from steps_of_workload(state, workload)
    if not (work.holds_quota or work.state in (State.FAILED, State.UNMANAGED)):
        return
    for mishap in mishaps_of(state, diagnoser.chains, work):
        step = "NodeLost" if mishap.what == What.NODE_LOST else "PodLost"
        key = f"{mishap.what.name}/{mishap.pod or mishap.at.timestamp()}"
        yield key, Moment(mishap.at, step, capitalised(in_words(mishap))[:_LONGEST_TEXT])
    yield from _restarts(diagnoser, work)


def _restarts(diagnoser: Diagnoser, work: Work) -> Iterator[tuple[str, Moment]]:
    status = work.job_status
    if status.failures and status.started_at and not work.status.has_ended:
        said = f"It had failed {counted(status.failures, 'time')}, and KubeRay began it again."
        yield f"retry/{status.failures}", Moment(status.started_at, "Restarted", said)
    for pod in diagnoser.chains.of(work).pods:
        for container in pod.containers:
            if container.restarts:
                # A crash loop has a step only each time that its count doubles.
                key = f"{pod.name}/{container.name}/{container.restarts.bit_length()}"
                times = counted(container.restarts, "time")
                said = f"Container {container.name} of pod {pod.name} has restarted {times}."
                at = container.previous_exit and container.previous_exit.at
                yield key, Moment(at or diagnoser.state.taken_at, "Restarted", said)


def steps_of_workload(state: ClusterState, workload: Workload) -> Iterator[tuple[str, Moment]]:
    if at := workload.admitted_at:
        # Kueue admits each new size of an elastic job as a Workload of its own.
        is_scale_up = workload.replaces and not workload.evictions
        key = f"{workload.uid}/admitted/{at.timestamp()}"
        yield key, Moment(at, "Scaled" if is_scale_up else "Admitted")
    if (eviction := workload.eviction) and (at := eviction.since):
        by = preemptor(state, preemptor_in(eviction.message))
        key = f"{workload.uid}/evicted/{at.timestamp()}"
        yield key, Moment(at, "Evicted", eviction.message[:_LONGEST_TEXT], by)
