"""`usage` tells who used what, from the cluster, the monitor's log or Prometheus."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import click
from msgspec.structs import replace

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.cli.periods import bounds, require_readable
from kubectl_raykueue.cli.usage_keys import keys_in
from kubectl_raykueue.formats import monitor_log
from kubectl_raykueue.formats.documents import BrokenFile, read_bytes, text_of
from kubectl_raykueue.printing.terminal import notify
from kubectl_raykueue.printing.usage import print_usage
from raykueue.errors import RaykueueError
from raykueue.history.runs import Run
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
from raykueue.text import counted, listed, timestamp
from raykueue.views.usage import usage_in
from raykueue.views.usage_report import Key, Period, Report

_PROMETHEUS_LOOKS_BACK = timedelta(days=30)
_LIMITS_OF_RUNS = (
    "BORROWED and OWN QUOTA go by the quota that each queue has today.",
    "Only Prometheus knows what was idle.",
)


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    all_namespaces: bool
    since: str | None
    until: str | None
    by: str
    log: str | None
    prometheus: str | None
    no_headers: bool

    @property
    def keys(self) -> tuple[Key, ...]:
        return keys_in(self.by)


def run(options: Options) -> int:
    if options.log and options.prometheus:
        raise click.UsageError("--log and --prometheus cannot be used together")
    unmeasured = [key for key in options.keys if key in (Key.USER, Key.JOB)]
    if options.prometheus and unmeasured:
        key = unmeasured[0]
        raise click.UsageError(f"no metric names a {key}; use --log or the cluster for --by {key}")
    require_readable(options.since, options.until)
    state, scope = _read(options)
    if options.log:
        report = _from_log(options, options.log, state, scope)
    elif options.prometheus:
        report = _from_prometheus(options, options.prometheus, state, scope)
    else:
        report = _from_cluster(options, state, scope)
    print_usage(report, options.output, with_headers=not options.no_headers)
    return 0


def _read(options: Options) -> tuple[ClusterState, str | None]:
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


def _from_cluster(options: Options, state: ClusterState, scope: str | None) -> Report:
    state.require(resources.WORKLOADS, scope)
    runs = [run for workload in state.workloads for run in runs_of(state, workload)]
    notes = [
        "A cluster forgets a job when it is deleted, so only work that still exists is counted. "
        "The monitor's log and Prometheus keep more.",
        *_LIMITS_OF_RUNS,
        *_doubts(state, runs, scope),
    ]
    is_whole = state.hidden(resources.WORKLOADS) != Hidden.FORBIDDEN
    now = datetime.now(UTC) if state.taken_at == NO_TIME else state.taken_at
    period = _period(options, runs, state.taken_at, now)
    report = usage_in(
        runs,
        period,
        options.keys,
        scope,
        quotas_of(state),
        source="snapshot" if options.snapshot else "cluster",
        has_every_run=is_whole,
        with_curves=options.output == "html",
    )
    return replace(report, notes=notes)


def _from_log(options: Options, file: str, state: ClusterState, scope: str | None) -> Report:
    log = monitor_log.read_log(text_of(file, read_bytes(file, monitor_log.LARGEST_LOG)))
    if not (times := [line.time for line in log.lines]):
        raise BrokenFile(file, None, "it has no line of the monitor's log")
    notify(f"{file}: {notice}" for notice in log.notices())
    runs = monitor_log.runs_in(file, log)
    notes = [
        f"The log begins at {timestamp(min(times))}. It has a run once that has ended, and none "
        "that ended while the monitor was down.",
        *_LIMITS_OF_RUNS,
    ]
    if partly_known := sum(run.is_partial for run in runs):
        notes.append(f"The log has only the last run of {counted(partly_known, 'evicted job')}.")
    notes += _doubts(state, runs, scope)
    period = _period(options, runs, max(times), _clock(options, state, max(times)), min(times))
    report = usage_in(
        runs,
        period,
        options.keys,
        scope,
        quotas_of(state),
        source="log",
        with_curves=options.output == "html",
    )
    return replace(report, notes=notes)


def _from_prometheus(options: Options, url: str, state: ClusterState, scope: str | None) -> Report:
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
    if tally.uncounted:
        notes.append(_not_counted(tally.uncounted))
    if tally.up_share < WHOLE_SHARE:
        down = f"{1 - tally.up_share:.0%} of the period"
        notes.append(f"The monitor was down, and counted nothing, for {down}.")
    return Report(rows, options.keys, tally.period, scope, "prometheus", notes=notes)


def _clock(options: Options, state: ClusterState, last: datetime) -> datetime:
    """Return what a duration counts back from. `last` is the newest time that the source has."""
    if not options.snapshot:
        return datetime.now(UTC)
    # The output of `kubectl get` does not say when it was saved.
    is_undated = state.is_assumed_whole(resources.CLUSTER_QUEUES) or state.taken_at == NO_TIME
    return max(state.taken_at, last) if is_undated else state.taken_at


def _doubts(state: ClusterState, runs: Iterable[Run], scope: str | None) -> Iterator[str]:
    """Yield the reasons why some figures may not be exact."""
    own = [run for run in runs if scope in (None, run.namespace)]
    if undated := {run.job for run in own if run.window and run.start != run.end}:
        yield (
            f"For {counted(len(undated), 'job')}, Kueue shows how long the earlier runs were, and "
            "not when. They are counted as one run, as late as it can have been."
        )
    if shrunk := {run.job for run in own if run.least_held is not None}:
        yield (
            f"For {counted(len(shrunk), 'job')}, Kueue does not show when pods were scaled down or "
            "ended. Each run is counted at the size at which it was last admitted."
        )
    if partial := {run.job for run in own if run.is_partial and run.window}:
        jobs = counted(len(partial), "job")
        yield f"For {jobs}, Kueue no longer shows all that the earlier runs held."
    if any(run.may_have_more_gpus for run in own):
        yield _not_counted(gpu_names(state).doubtful or ["some devices"])


def _not_counted(names: Iterable[str]) -> str:
    return f"Nothing says whether the quota of {listed(sorted(names))} is GPUs, or how many."


def _period(
    options: Options, runs: Sequence[Run], last: datetime, now: datetime, *first: datetime
) -> Period:
    """Return the part of what was asked for that the source can speak of."""
    since, until = bounds(options.since, options.until, now)
    earliest = min([*(run.earliest for run in runs), *first], default=last)
    start, end = max(since or earliest, earliest), min(until or last, last)
    if start > end:
        raise RaykueueError(
            f"the source has nothing in that period; it covers {timestamp(earliest)} to "
            f"{timestamp(last)}"
        )
    return Period(start, end)
