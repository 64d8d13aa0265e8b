"""A piece of work, joined to what the heads of its clusters have said."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, name_of, namespace_of, namespaced_name, text_at, uid_of
from raykueue.kueue.workloads import State
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.ray.runtime.heads import head_of
from raykueue.ray.runtime.report import RayReport, Use
from raykueue.ray.status import awaits_job_id, has_ended
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key
from raykueue.state.pod_use import Level, Load, PodUse, load_of, quiet_cpu, running_in, uses_in
from raykueue.state.work import Work

TRUSTED_FOR = timedelta(minutes=15)


class InRay(NamedTuple):
    # Each comes with its cluster. A RayService has two while it upgrades.
    reports: Sequence[tuple[Obj, RayReport]]
    asked_at: datetime
    # This says why Ray could not be asked. Nothing else here then means anything.
    failure: str = ""
    # It is None too while something computes outside Ray.
    idle_since: datetime | None = None
    load: Load = Load(Level.UNKNOWN)
    # Its running pods, where Ray was asked what they use.
    pods: Sequence[PodUse] = ()
    # Since then, something has waited while nothing began or computed.
    stalled_since: datetime | None = None
    # Ray runs nothing, and no job is on its way to it.
    is_empty: bool = False

    @property
    def usage(self) -> dict[str, Use]:
        usage: dict[str, Use] = {}
        for _, report in self.reports:
            for name, (used, total) in report.usage.items():
                before = usage.get(name, Use(0, 0))
                usage[name] = Use(before.used + used, before.total + total)
        return usage

    @property
    def uses_nothing(self) -> bool:
        return not self.failure and not any(use.used for use in self.usage.values())

    @property
    def waiting(self) -> int:
        """The least number of tasks, actors and placement groups that wait."""
        return sum(
            len(report.pending_groups) + sum(shape.number for shape in report.demands)
            for _, report in self.reports
        )


def clusters_to_ask(state: ClusterState, work: Work) -> list[Obj]:
    may_run = work.state in (State.ADMITTED, State.UNMANAGED, State.UNKNOWN)
    if not (work.is_ray and may_run) or work.is_remote:
        return []
    if work.status.has_ended or (work.workload and work.workload.eviction):
        return []
    return [cluster for cluster in clusters_of(state, work) if head_of(cluster)]


def clusters_of(state: ClusterState, work: Work) -> Sequence[Obj]:
    """Return its own clusters, or else the existing one that it runs on."""
    if not borrows_a_cluster(work.obj):
        return work.clusters
    namespace, name = _host_of(work.obj)
    return list(filter(None, [state.get(resources.RAY_CLUSTERS, name, namespace)]))


def in_ray(state: ClusterState, work: Work) -> InRay | None:
    """Return None where Ray was not asked, or has yet to answer."""
    if not (state.ray and (clusters := clusters_to_ask(state, work))):
        return None
    now = state.taken_at
    found = [state.ray.reports.get(namespaced_name(cluster)) for cluster in clusters]
    if None in found:
        return (
            InRay((), now, "the snapshot has no report from it") if state.ray.is_partial else None
        )
    reports = list(filter(None, found))
    asked_at = min(report.asked_at for report in reports)
    if failure := next((report.failure for report in reports if report.failure), ""):
        return InRay((), asked_at, failure)
    if now - asked_at > TRUSTED_FOR:
        return InRay((), asked_at, "its last answer is too old")
    answers = list(zip(clusters, reports, strict=True))
    load, pods = _measured(state, answers)
    summary = state.efficiencies.get(uid_of(work.obj))
    computed_at = summary.computed_at if summary else None
    empty_since = _idle_since(state, work, reports)
    stalls = [report.stalled_since for report in reports]
    return InRay(
        answers,
        asked_at,
        idle_since=_latest(empty_since, computed_at) if load.level <= Level.UNKNOWN else None,
        load=load,
        pods=pods,
        stalled_since=_latest(_latest(*stalls), computed_at) if load.level == Level.QUIET else None,
        is_empty=bool(empty_since),
    )


def _measured(
    state: ClusterState, answers: Sequence[tuple[Obj, RayReport]]
) -> tuple[Load, list[PodUse]]:
    loads, uses = [], []
    for cluster, report in answers:
        pods = running_in(state, cluster) if report.node_stats else ()
        loads.append(load_of(pods, report, quiet_cpu(state)))
        uses += uses_in(pods, report)
    return max(loads, key=lambda load: load.level), uses


def _latest(first: datetime | None, *others: datetime | None) -> datetime | None:
    """There is none unless there is a first."""
    return first and max(filter(None, [first, *others]))


def _idle_since(state: ClusterState, work: Work, reports: Sequence[RayReport]) -> datetime | None:
    """Ray also runs nothing while a job is on its way to it, and that is no idleness."""
    times = [report.idle_since for report in reports]
    if None in times or not work.status.is_running:
        return None
    if work.adapter.runs_to_an_end and not awaits_job_id(work.obj):
        return None
    hosts = state.derived(_hosts, [resources.RAY_JOBS], lambda: _hosts(state))
    if any((work.namespace, name_of(cluster)) in hosts for cluster in work.clusters):
        return None
    return max(filter(None, [*times, work.admitted_at]))


def _hosts(state: ClusterState) -> set[Key]:
    jobs = state.objects(resources.RAY_JOBS).values()
    return {_host_of(job) for job in jobs if borrows_a_cluster(job) and not has_ended(job)}


def _host_of(job: Obj) -> Key:
    return namespace_of(job), text_at(job, "spec", "clusterSelector", "ray.io/cluster")
