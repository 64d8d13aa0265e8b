"""A job's page: all that `why` says, with its life, its pods, its efficiency and its output."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from kubectl_raykueue.cli.deleted import Deleted, find_deleted
from kubectl_raykueue.cli.references import Reference, find_one, matching, reads_for
from kubectl_raykueue.cli.rights import within_rights
from kubectl_raykueue.printing.history import NO_OUTPUT_KEPT, deleted_item
from kubectl_raykueue.printing.timeline import overtaken_in_words
from kubectl_raykueue.printing.why import start_in_words, why_item
from kubectl_raykueue.sources.live import LiveSource
from kubectl_raykueue.sources.source import Source
from kubectl_raykueue.web.board import silent_heads
from kubectl_raykueue.web.life import life_line
from kubectl_raykueue.web.starts import RIVALS_ARE_HIDDEN, ask_for_plan, has_hidden_rivals
from kubectl_raykueue.web.visit import Visit
from raykueue.client.logs import reader_of
from raykueue.diagnosis.admitted.output import without_colours
from raykueue.diagnosis.diagnoser import Diagnoser, Diagnosis
from raykueue.diagnosis.history import record_of, record_uid
from raykueue.diagnosis.log_sources import LogSource, is_over, log_sources, why_no_output
from raykueue.diagnosis.waste import advice_on
from raykueue.diagnosis.why import Why, why
from raykueue.errors import NoHistory, RaykueueError, WorkNotFound
from raykueue.history.efficiency import Efficiency, GpuUse
from raykueue.history.records import Moment, WorkRecord
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.k8s.pods import Pod
from raykueue.kueue.workloads import ENDED, Identity
from raykueue.reads import diagnosis_needs
from raykueue.reads.needs import Need
from raykueue.state.cluster_state import ClusterState
from raykueue.state.other_work import known_work
from raykueue.state.sight import pod_sets_behind, unseen_by
from raykueue.text import timestamp

_LINES_SHOWN = 300
_PODS_SHOWN = 20
_GPUS_SHOWN = 8
_OUTPUT_EVERY = 1
# The monitor keeps the last lines some seconds after a job has gone.
_RECORD_EVERY = 3
_MOST_NAMESAKES = 200


class Story(NamedTuple):
    # The JSON of `why`.
    item: Obj
    timeline: Sequence[Moment]
    notices: list[str]
    summary: Efficiency | None = None
    record: WorkRecord | None = None
    starts: str = ""
    overtaken: str = ""
    # None where they are hidden, or gone with the job.
    pods: Sequence[Pod] | None = None
    logs: Sequence[LogSource] = ()
    no_output: str = ""


class Output(NamedTuple):
    title: str
    lines: list[str]


class _WithoutStarts(Diagnoser):
    """A start far down a queue takes seconds to work out, and the rest of `why` does not wait."""

    def with_starts(self, rows: Sequence[Diagnosis], *, looks_far: bool = True) -> list[Diagnosis]:
        return list(rows)


def show(visit: Visit, namespace: str, kind: str, name: str) -> Obj:
    known = resources.BY_WORD.get(kind)
    job, uid = Identity(known.kind if known else kind, namespace, name), visit.get("uid")
    row = visit.view.rows.get(job)
    if row and uid and uid != record_uid(row.work):
        row = None
    # An answer of a moment ago is shown only while the job stands as it did then.
    standing = row and (record_uid(row.work), row.work.state, row.cause)
    untimed = _WithoutStarts if row and row.waits_for_room else Diagnoser
    answer = visit.later(("why", job, uid, standing), partial(_story, visit, job, uid, untimed))
    story, output, start = answer.value, None, None
    if row and row.waits_for_room:
        start = visit.forecast(
            ("start", job), partial(_story, visit, job, uid, Diagnoser), is_long=True
        )
    if story and start:
        timed = start.value
        expected = {"expectedStart": timed and timed.item.get("expectedStart")}
        story = story._replace(item=story.item | expected, starts=timed.starts if timed else "")
    if story and not visit.board.options.snapshot:
        has_kept = bool(story.record and story.record.has_output)
        every = _OUTPUT_EVERY if story.logs else _RECORD_EVERY
        if story.logs or has_kept:
            question = "output", job, uid, has_kept, *story.logs
            output = visit.later(question, partial(_output, visit.board.source, job, story), every)
    is_running = bool(row and row.work.holds_quota and story and not story.record)
    plan = preemption = None
    if row and row.work.holds_quota and row.cluster_queue:
        plan = ask_for_plan(visit, row.cluster_queue)
        preemption = plan.value.preemption_of(job) if plan.value else None
    life = story and life_line(
        story.timeline, _goes_on_until(story, visit.now), story.item, preemption and preemption.end
    )
    return {
        "job": job,
        "row": row,
        "story": story,
        "plan": plan,
        "notices": silent_heads([row] if row else []),
        "preemption": preemption,
        "answer": answer,
        "start": start,
        "output": output,
        "life": life,
        "pods": visit.paged(story.pods or [], _PODS_SHOWN, "pods") if story else None,
        "devices": visit.paged(_devices(story), _GPUS_SHOWN, "gpus"),
        "advice": advice_on(story.summary, is_running=is_running)
        if story and story.summary
        else [],
        "logs_command": visit.board.options.kubectl(
            ["raykueue", "logs", f"{kind.lower()}/{name}", "-n", namespace]
        ),
    }


def _devices(story: Story | None) -> Sequence[GpuUse]:
    return story.summary.current_gpus if story and story.summary else []


def _goes_on_until(story: Story, now: datetime) -> datetime | None:
    return None if story.item.get("deleted") or story.item["state"] in ENDED else now


def _story(visit: Visit, job: Identity, uid: str, kind_of_diagnoser: type[Diagnoser]) -> Story:
    source, reference = visit.source(), Reference(job.kind, job.name)

    def needs(state: ClusterState) -> Iterator[Need]:
        choose = partial(matching, state, [reference])
        yield from reads_for(state, job.namespace, [reference])
        yield from diagnosis_needs.why(state, job.namespace, choose)
        yield from diagnosis_needs.pods_that_may_have_ended(
            choose(known_work(state, job.namespace))
        )

    state = source.state(needs)
    diagnoser = kind_of_diagnoser(state, visit.board.stuck_after)
    try:
        work = find_one(diagnoser, job.namespace, reference)
    except WorkNotFound as error:
        deleted = _with_uid(source, job, uid) or find_deleted(
            source, job.namespace, reference, error
        )
        return _of_deleted(deleted)
    if uid and uid != record_uid(work) and (namesake := _with_uid(source, job, uid)):
        return _of_deleted(namesake)
    answer = within_rights(source, why(diagnoser, work))
    chain, record = diagnoser.chains.of(work), record_of(state, work)
    hidden = unseen_by(
        state, pod_sets_behind(state, [work]), rests_on_quota=work.state not in ENDED
    )
    has_ended = is_over(work) or work.is_remote
    return Story(
        why_item(answer, visit.board.options.kubectl(answer.step)),
        answer.timeline,
        [*hidden, *diagnoser.notices],
        summary=answer.efficiency or (record.efficiency if record else None),
        record=record if not work.holds_quota or is_over(work) else None,
        starts=_start_in_words(diagnoser, answer),
        overtaken=overtaken_in_words(answer.overtaken) if answer.overtaken else "",
        pods=None if state.hidden(resources.PODS) and not chain.pods else chain.pods,
        logs=log_sources(state, chain, answer.diagnosis),
        no_output=f"It {why_no_output(answer.diagnosis)}" if has_ended else "",
    )


def _start_in_words(diagnoser: Diagnoser, answer: Why) -> str:
    row, words = answer.diagnosis, start_in_words(answer)
    if not words and row.waits_for_room and has_hidden_rivals(diagnoser, row):
        return f"No time can be given, as {RIVALS_ARE_HIDDEN}."
    return words


def _with_uid(source: Source, job: Identity, uid: str) -> Deleted | None:
    """Return that one of the jobs which have had the name."""
    if not uid:
        return None
    try:
        history = source.history()
        every = history.records(job.namespace, _MOST_NAMESAKES, kind=job.kind, name=job.name)
    except NoHistory:
        return None
    named = (Deleted(history.whole(it), True, []) for it in every.records if it.uid == uid)
    return next(named, None)


def _of_deleted(deleted: Deleted) -> Story:
    record, is_from_history, notices = deleted
    return Story(
        deleted_item(record, None, is_from_history=is_from_history),
        record.timeline,
        notices,
        record.efficiency,
        record,
        no_output=NO_OUTPUT_KEPT,
    )


def _output(source: Source, job: Identity, story: Story) -> Output:
    """Return the end of the first log that can be read, or else of the one that was kept."""
    assert isinstance(source, LiveSource)
    failures = []
    for log in story.logs:
        reader = reader_of(source.api, job.namespace, log, _LINES_SHOWN)
        try:
            lines = list(reader.lines(follow=False))
        except RaykueueError as error:
            failures.append(str(error))
        else:
            return Output(reader.title, _as_shown(lines))
    if not (story.record and story.record.has_output):
        raise RaykueueError(f"its output cannot be read: {'; '.join(failures)}")
    kept = source.history().output(story.record)
    title = f"{kept.title}, as it was kept at {timestamp(kept.at)}"
    return Output(title, _as_shown(kept.text.removesuffix("\n").split("\n")))


def _as_shown(lines: Sequence[str]) -> list[str]:
    """A progress bar is shown in its last state."""
    ends = (line.rstrip("\r\n").rpartition("\r")[2] for line in lines[-_LINES_SHOWN:])
    return [without_colours(line).expandtabs() for line in ends]
