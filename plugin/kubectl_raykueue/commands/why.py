"""`why` tells why work is not running, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from kubectl_raykueue.cli.deleted import Deleted, find_deleted
from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.references import (
    Reference,
    find_one,
    matching,
    parse_reference,
    reads_for,
)
from kubectl_raykueue.cli.rights import access_for, within_rights
from kubectl_raykueue.printing.history import deleted_item, print_deleted
from kubectl_raykueue.printing.terminal import Styled, flush, notify, print_data, say
from kubectl_raykueue.printing.why import print_cause, print_details, print_why, why_item
from kubectl_raykueue.sources.source import Source
from raykueue.causes import Cause
from raykueue.client.flags import ConnectionFlags
from raykueue.diagnosis.admitted.reclaims import reactivate, reclaimed_since
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.why import Why, why_without_start, with_start
from raykueue.errors import Forbidden, RaykueueError, WorkNotFound
from raykueue.k8s.objects import label
from raykueue.kueue.workloads import ENDED
from raykueue.reads import diagnosis_needs
from raykueue.reads.needs import Need
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.sight import absent_products, pod_sets_behind, unseen_by

# MultiKueue puts it on each copy that it makes.
_ORIGIN_LABEL = "kueue.x-k8s.io/multikueue-origin"
_MOST_CLUSTERS = 5
_REMOTE_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    reference: Sequence[str]
    stuck_after: timedelta


class _Asked(NamedTuple):
    answer: Why
    command: str | None
    now: datetime
    notices: list[str]
    diagnoser: Diagnoser

    def with_start(self) -> "_Asked":
        return self._replace(answer=with_start(self.diagnoser, self.answer))


def run(options: Options) -> int:
    reference, source = parse_reference(options.reference), options.source()
    try:
        here = _ask(options, source, reference)
    except (WorkNotFound, Forbidden) as error:
        _tell_of_deleted(options, find_deleted(source, options.namespace(source), reference, error))
        return 0
    if not options.output:
        # The cause does not wait for the forecast.
        print_cause(here.answer)
        flush()
    here = here.with_start()
    elsewhere = dict(_ask_elsewhere(options, here))
    if options.output:
        remote = [
            {"cluster": cluster} | why_item(there.answer, there.command)
            for cluster, there in elsewhere.items()
        ]
        print_data(why_item(here.answer, here.command) | {"remote": remote}, options.output)
    else:
        print_details(here.answer, here.command, here.now)
        for cluster, there in elsewhere.items():
            say()
            say(Styled(f"On cluster {cluster}:", "bold"))
            print_why(there.answer, there.command, there.now)
    notify(here.notices)
    return 0


def _tell_of_deleted(options: Options, deleted: Deleted) -> None:
    record, is_from_history, notices = deleted
    reference = f"{record.kind.lower()}/{record.name}"
    logs = "raykueue", "logs", reference, "-n", record.namespace
    command = options.kubectl(logs) if record.has_output else None
    if options.output:
        print_data(deleted_item(record, command, is_from_history=is_from_history), options.output)
    else:
        print_deleted(record, command, is_from_history=is_from_history)
    notify(notices)


def _ask(options: Options, source: Source, reference: Reference) -> _Asked:
    namespace = options.namespace(source)
    source.trim = trim_for_watch

    def needs(state: ClusterState) -> Iterator[Need]:
        yield from reads_for(state, namespace, [reference])
        yield from diagnosis_needs.why(state, namespace, partial(matching, state, [reference]))

    state = source.state(needs)
    diagnoser = Diagnoser(state, options.stuck_after)
    work = find_one(diagnoser, namespace, reference)
    answer = within_rights(source, _without_the_monitor(source, why_without_start(diagnoser, work)))
    hidden = unseen_by(
        state, pod_sets_behind(state, [work]), rests_on_quota=work.state not in ENDED
    )
    notices = [*hidden, *absent_products(state), *diagnoser.notices, *source.notices]
    return _Asked(answer, options.kubectl(answer.step), state.taken_at, notices, diagnoser)


def _without_the_monitor(source: Source, answer: Why) -> Why:
    """Whoever may patch Workloads can undo an idle reclaim, whether or not the monitor runs."""
    work = answer.diagnosis.work
    if not (
        work.workload and answer.diagnosis.cause == Cause.DEACTIVATED and reclaimed_since(work)
    ):
        return answer
    step = reactivate(work.workload)
    access = access_for(step)
    return answer._replace(step=step) if access and source.allows(access) else answer


def _ask_elsewhere(options: Options, here: _Asked) -> Iterator[tuple[str, _Asked]]:
    """Follow work that MultiKueue has sent on, and add any failure to the notices."""
    work = here.answer.diagnosis.work
    if options.snapshot or not (work.workload and work.holds_quota):
        return
    from raykueue.client.kubeconfig import context_for

    chosen = work.workload.remote_cluster
    for cluster in [chosen] if chosen else work.workload.nominated_clusters[:_MOST_CLUSTERS]:
        if not (context := context_for(options.connection, cluster)):
            here.notices.append(
                f"with a context named {cluster}, `why` would follow the work there"
            )
            continue
        # The other flags are for this cluster, and a token among them must not go to another.
        flags = ConnectionFlags(
            options.connection.kubeconfig,
            context,
            namespace=work.namespace,
            request_timeout=options.connection.request_timeout or _REMOTE_SECONDS,
        )
        try:
            remote = replace(options, connection=flags)
            there = _ask(remote, remote.source(), Reference(work.kind, work.name))
        except RaykueueError as error:
            here.notices.append(f"cannot follow the work to cluster {cluster}: {error}")
        else:
            if not label(there.answer.diagnosis.work.obj, _ORIGIN_LABEL):
                here.notices.append(
                    f"the {work.kind} {work.name} in context {context} is not MultiKueue's copy, "
                    "so it is left out; that context may be of another cluster"
                )
                continue
            here.notices.extend(f"on cluster {cluster}: {notice}" for notice in there.notices)
            yield cluster, there.with_start()
