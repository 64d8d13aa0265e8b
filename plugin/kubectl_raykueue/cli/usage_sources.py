"""Who used what, from the history, the cluster, the monitor's log or Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.periods import bounds, require_readable
from kubectl_raykueue.cli.usage_keys import keys_in
from kubectl_raykueue.printing.terminal import notify
from raykueue.errors import HistoryDown, NoHistory, RaykueueError
from raykueue.history.runs import Gap
from raykueue.k8s import resources
from raykueue.k8s.objects import NO_TIME
from raykueue.reads import needs, other_kinds
from raykueue.reads.installations import kueue_reads
from raykueue.reads.trimming import trim_for_watch
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.listings import Hidden, Read
from raykueue.state.other_work import others_workloads
from raykueue.state.quotas import quotas_of
from raykueue.state.runs import runs_of
from raykueue.text import counted, sentence, timestamp
from raykueue.views.usage import usage_in
from raykueue.views.usage_doubts import Doubts, not_counted
from raykueue.views.usage_report import Key, Period, Report

_PROMETHEUS_LOOKS_BACK = timedelta(days=30)
_LIMITS_OF_RUNS = (
    "BORROWED and OWN QUOTA go by the quota that each queue has today.",
    "This source does not know what was idle, or what computed.",
)


@dataclass(frozen=True, kw_only=True)
class UsageOptions(ClusterOptions):
    all_namespaces: bool
    since: str | None
    until: str | None
    by: str
    log: str | None
    prometheus: str | None
    no_headers: bool
    no_history: bool = False

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(map(Key, keys_in(self.by)))


def usage_report(options: UsageOptions) -> Report:
    require_readable(options.since, options.until)
    return _from_history(options) or _from_elsewhere(options)


def _from_history(options: UsageOptions) -> Report | None:
    if options.log or options.prometheus or options.snapshot or options.no_history:
        return None
    source = options.source()
    scope = None if options.all_namespaces else options.namespace(source)
    since, until = bounds(options.since, options.until, datetime.now(UTC))
    with_curves = options.output == "html"
    try:
        report = source.history().usage(scope, since, until, options.keys, with_curves=with_curves)
    except NoHistory:
        return None
    except HistoryDown as error:
        # The cluster's figure would look like the answer, and lack all that has been deleted.
        raise HistoryDown(f"{error}; --no-history counts only the work that still exists") from None
    if since and since < report.period.start:
        report.notes.insert(0, "The history has nothing from before that.")
    return report


def _from_elsewhere(options: UsageOptions) -> Report:
    state, scope = _read(options)
    if options.log:
        return _from_log(options, options.log, state, scope)
    if options.prometheus:
        return _from_prometheus(options, options.prometheus, state, scope)
    return _from_cluster(options, state, scope)


def _read(options: UsageOptions) -> tuple[ClusterState, str | None]:
    # A log and Prometheus need the cluster only for its quotas and cohorts.
    is_only_source = not (options.log or options.prometheus)
    try:
        source = options.source()
        source.trim = trim_for_watch
        scope = None if options.all_namespaces else options.namespace(source)

        def reads(state: ClusterState) -> Iterator[Read]:
            yield from (Read(resources.CLUSTER_QUEUES), Read(resources.COHORTS, quiet=True))
            # Kueue's configuration says under which names GPUs have quota.
            yield from kueue_reads(state)
            if state.config.device_mappings:
                yield Read(resources.DEVICE_CLASSES, quiet=True)
            if is_only_source:
                yield from (*needs.work(scope), *needs.quota(state, scope))
                yield from (Read(resources.WORKLOADS, quiet=True), *needs.pricing(state, scope))
                # They say who submitted them, and which pods are of one Deployment.
                if others_workloads(state, scope):
                    yield from other_kinds.objects(state, scope)

        return source.state(reads), scope
    except RaykueueError as error:
        if is_only_source or options.snapshot or Key.COHORT in options.keys:
            raise
        notify([f"quotas are not known, as the cluster could not be read: {error}"])
        return ClusterState(), None if options.all_namespaces else options.connection.namespace


def _from_cluster(options: UsageOptions, state: ClusterState, scope: str | None) -> Report:
    state.require(resources.WORKLOADS, scope)
    runs = [run for workload in state.workloads for run in runs_of(state, workload)]
    doubts = Doubts(scope)
    notes = [
        "A cluster forgets a job when it is deleted, so only work that still exists is counted. "
        "The monitor's history keeps the rest.",
        *_LIMITS_OF_RUNS,
    ]
    is_whole = state.hidden(resources.WORKLOADS) != Hidden.FORBIDDEN
    now = datetime.now(UTC) if state.taken_at == NO_TIME else state.taken_at
    earliest = min((run.earliest for run in runs), default=state.taken_at)
    period = _period(options, earliest, state.taken_at, now)
    report = usage_in(
        doubts.noting(runs),
        period,
        options.keys,
        scope,
        quotas_of(state),
        source="snapshot" if options.snapshot else "cluster",
        has_every_run=is_whole,
        with_curves=options.output == "html",
    )
    return replace(report, notes=[*notes, *doubts.sentences(gpu_names(state).doubtful)])


def _from_log(options: UsageOptions, file: str, state: ClusterState, scope: str | None) -> Report:
    from kubectl_raykueue.formats.monitor_log import open_log

    doubts = Doubts(scope)
    with open_log(file) as log:
        notify(f"{file}: {notice}" for notice in log.notices())
        earliest = log.earliest
        period = _period(options, earliest, log.last, _clock(options, state, log.last))
        # Of the time before its first line, it has only the runs that went on past that.
        if options.since and period.start < log.first < period.end:
            period = Period(log.first, period.end)
        report = usage_in(
            doubts.noting(log.runs()),
            period,
            options.keys,
            scope,
            quotas_of(state),
            source="log",
            gaps=[Gap(earliest, log.first)],
            may_have_lost_runs=log.unread > 0,
            with_curves=options.output == "html",
        )
    notes = [
        f"The log begins at {timestamp(log.first)}. It has a run once that has ended, and none "
        "that ended while the monitor was down.",
        *_LIMITS_OF_RUNS,
    ]
    if jobs := doubts.partly_known:
        notes.append(f"The log has only the last run of {counted(jobs, 'evicted job')}.")
    if log.unread:
        notes.append(
            f"{counted(log.unread, 'line')} of the log could not be read, so runs may be missing."
        )
    return replace(report, notes=[*notes, *doubts.sentences(gpu_names(state).doubtful)])


def _from_prometheus(
    options: UsageOptions, url: str, state: ClusterState, scope: str | None
) -> Report:
    from kubectl_raykueue.sources.prometheus import WHOLE_SHARE, Prometheus, Tally

    server, now = Prometheus(url), datetime.now(UTC)
    since, until = bounds(options.since, options.until, _clock(options, state, now))
    end = min(until or now, now)
    asked = Period(min(since or end - _PROMETHEUS_LOOKS_BACK, end), end)
    tally = Tally(server, state, asked, options.keys, scope)
    rows = tally.rows(with_curves=options.output == "html")
    notes = [
        "No metric names a job, so jobs and waits are not known. Borrowing is counted for each "
        "queue, and not for each namespace. IDLE has the time inside Ray only with monitor.askRay."
    ]
    if server.has_copies:
        notes.append(
            "Several series tell of the monitor at one time, as with two scrape jobs or two "
            "replicas. They are counted once."
        )
    notes += (f"Prometheus warned: {sentence(warning)}" for warning in server.warnings)
    if tally.uncounted:
        notes.append(not_counted(tally.uncounted))
    if tally.up_share < WHOLE_SHARE:
        down = f"{1 - tally.up_share:.0%} of the period"
        notes.append(f"The monitor was down, and counted nothing, for {down}.")
    return Report(rows, options.keys, tally.period, scope, "prometheus", notes=notes)


def _clock(options: UsageOptions, state: ClusterState, last: datetime) -> datetime:
    """Return what a duration counts back from. `last` is the newest time that the source has."""
    if not options.snapshot:
        return datetime.now(UTC)
    # The output of `kubectl get` does not say when it was saved.
    is_undated = state.is_assumed_whole(resources.CLUSTER_QUEUES) or state.taken_at == NO_TIME
    return max(state.taken_at, last) if is_undated else state.taken_at


def _period(options: UsageOptions, earliest: datetime, last: datetime, now: datetime) -> Period:
    """Return the part of what was asked for that the source can speak of."""
    since, until = bounds(options.since, options.until, now)
    start, end = max(since or earliest, earliest), min(until or last, last)
    if start > end:
        raise RaykueueError(
            f"the source has nothing in that period; it covers {timestamp(earliest)} to "
            f"{timestamp(last)}"
        )
    return Period(start, end)
