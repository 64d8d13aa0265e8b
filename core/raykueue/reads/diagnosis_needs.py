"""What a diagnosis has to read.

As in `needs.py`, each function is called for each round.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from raykueue.diagnosis.admitted.scheduling import SCALE_UP_REASONS, may_be_a_handover
from raykueue.diagnosis.history import record_uid
from raykueue.forecast.forecaster import Forecaster, Start
from raykueue.k8s import resources
from raykueue.k8s.installation import MONITOR
from raykueue.k8s.objects import NO_TIME, uid_of
from raykueue.k8s.selectors import one_of
from raykueue.kueue.labels import QUEUE_LABEL
from raykueue.kueue.workloads import State, Workload
from raykueue.ray.footprint import submission_mode
from raykueue.ray.kinds import has_ray_parent, is_suspended
from raykueue.ray.pods import CLUSTER_LABEL, JOB_NAME_LABEL, ORIGIN_LABEL
from raykueue.ray.runtime.heads import Head, Sampling, head_of
from raykueue.reads import needs, other_kinds
from raykueue.reads.installations import kueue_reads, webhook_reads
from raykueue.reads.needs import AskRay, Need
from raykueue.state.chains import Chains
from raykueue.state.cluster_state import ClusterState
from raykueue.state.inside_ray import clusters_to_ask
from raykueue.state.listings import Read
from raykueue.state.mishaps import NORMAL_REASONS, cluster_names
from raykueue.state.other_work import known_work
from raykueue.state.pod_use import quiet_cpu
from raykueue.state.sight import sees_workloads_of
from raykueue.state.work import Work

# Past this many, only troubled work is looked into.
_MOST_NAMES = 50
_EVENTS_LAST = timedelta(hours=2)
_WARNINGS = f"type=Warning,source!={MONITOR}"

# Picks the work in question from all that is in scope, of any kind and queued or not.
Choice = Callable[[list[Work]], list[Work]]


def only_ray(every: list[Work]) -> list[Work]:
    return [work for work in every if work.is_ray]


def diagnosis(state: ClusterState, scope: str | None, choose: Choice = only_ray) -> Iterator[Read]:
    yield from needs.work(scope)
    yield Read(resources.LOCAL_QUEUES, scope)
    workloads = [workload for workload in state.workloads if scope in (None, workload.namespace)]
    waiting = {
        (workload.namespace, workload.queue)
        for workload in workloads
        if workload.state == State.QUEUED
    }
    queued = {uid for workload in workloads for uid in workload.owner_uids}
    unqueued = [
        obj
        for obj in state.ray_objects(scope)
        if uid_of(obj) not in queued and not has_ray_parent(obj)
    ]
    every = known_work(state, scope)
    asked = choose(every)
    unqueued_others = [work for work in asked if not (work.is_ray or work.workloads)]
    if waiting or unqueued or unqueued_others or not scope:
        yield from needs.quota(state, scope)
        yield from needs.pricing(state, scope)
    if any(workload.state == State.RESERVED for workload in workloads):
        yield from needs.admission_checks(state, scope)
    if unqueued_others or any(map(is_suspended, unqueued)):
        yield from (Read(resource, quiet=True) for resource in needs.PRIORITY_CLASSES)
    if any(work.waiting for work in asked):
        yield from other_kinds.deployments_behind(state, scope)
        asked += (work for work in every if work.holds_quota and _is_troubled(work))
    yield from chains(state, asked)
    if waiting:
        yield Read(resources.LOCAL_QUEUES)
    if waiting and (not scope or _rests_on_others(state, workloads)):
        yield from needs.scheduling(state, [scope])
    if scope and any(workload.eviction for workload in workloads):
        yield from needs.rivals(state, {scope})
    yield from _positions(waiting)
    yield from reports(state, scope)


def followed(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """A watch reads these.

    They seldom change, so watches stay open, and they are quick to work out.
    """
    yield from (
        *needs.work(scope),
        *needs.quota(state, scope),
        *needs.pricing(state, scope, may_claim=True),
    )
    yield from needs.admission_checks(state, scope)
    yield from (*needs.scheduling(state, [scope]), *_links(scope), needs.NODES)
    yield from (Read(resource, quiet=True) for resource in needs.PRIORITY_CLASSES)
    by_usage = {name for name, queue in state.cluster_queues.items() if queue.orders_by_past_usage}
    unplaced = {
        key
        for key, local in state.local_queues.items()
        if scope in (None, local.namespace)
        and (local.cluster_queue in by_usage or not sees_workloads_of(state, local.cluster_queue))
    }
    workloads = state.workloads_as_stored if unplaced else ()
    yield from _positions(
        unplaced
        & {
            (workload.namespace, workload.queue)
            for workload in workloads
            if workload.state == State.QUEUED
        }
    )


def inside_ray(
    state: ClusterState, scope: str | None, choose: Choice = only_ray, *, is_sampled: bool = False
) -> Iterator[Need]:
    """With `is_sampled`, even a busy head is asked what its nodes use."""
    heads = heads_of(state, choose(known_work(state, scope)), is_sampled=is_sampled)
    if heads:
        # The settings say what is quiet, and the pods what each node was given.
        yield from webhook_reads(state)
        if Read(resources.PODS, scope, labels=CLUSTER_LABEL) not in state.listings:
            names = {head.cluster for head in heads}
            labels = CLUSTER_LABEL if len(names) > _MOST_NAMES else one_of(CLUSTER_LABEL, names)
            yield Read(resources.PODS, scope, labels=labels)
    yield AskRay(heads)


def heads_of(state: ClusterState, among: Sequence[Work], *, is_sampled: bool) -> frozenset[Head]:
    clusters = (cluster for work in among for cluster in clusters_to_ask(state, work))
    sampling = Sampling(is_sampled, quiet_cpu(state))
    return frozenset(head._replace(sampling=sampling) for head in map(head_of, clusters) if head)


def summaries(scope: str | None) -> Read:
    """Return the read of what the monitor has sampled. It cannot be watched."""
    return Read(resources.EFFICIENCIES, scope, quiet=True)


def reports(state: ClusterState, scope: str | None) -> Iterator[Read]:
    if state.falls_short:
        yield Read(resources.WORK_REPORTS, scope, quiet=True)


def chains(state: ClusterState, asked: Sequence[Work]) -> Iterator[Read]:
    """Yield one request for each kind, however much work there is. Pods go by label."""
    live = list(filter(_may_have_pods, asked))
    if others := [work for work in live if not work.is_ray]:
        yield from other_kinds.pods_of(others, _scope_of(others))
    troubled = list(filter(_is_troubled, live))
    looked_into = troubled if len(live) > _MOST_NAMES else live
    if clustered := [work for work in looked_into if work.clusters]:
        names = {name for work in clustered for name in work.cluster_names}
        yield Read(resources.PODS, _scope_of(clustered), labels=one_of(CLUSTER_LABEL, names))
    if jobs := [work for work in live if work.is_ray and submission_mode(work.obj) == "K8sJobMode"]:
        scope = _scope_of(jobs)
        names = {work.name for work in jobs}
        yield Read(resources.PODS, scope, labels=one_of(JOB_NAME_LABEL, names))
        if len(jobs) == 1:
            yield Read(resources.JOBS, scope, fields=f"metadata.name={jobs[0].name}", quiet=True)
        else:
            yield Read(resources.JOBS, scope, labels=f"{ORIGIN_LABEL}=RayJob", quiet=True)
    unseen_by_kuberay = [
        work for work in asked if work.is_ray and work.kind != "RayCluster" and not work.status.word
    ]
    if suspects := troubled + jobs + unseen_by_kuberay:
        yield Read(resources.EVENTS, _scope_of(suspects), fields=_WARNINGS, quiet=True)
    just_failed = [
        work
        for work in asked
        if work.state == State.FAILED
        and state.taken_at - (work.finished_at or NO_TIME) < _EVENTS_LAST
    ]
    if hurt := troubled + just_failed:
        yield from _traces_of_mishaps(hurt)
    if unplaced := _unplaced(state, live):
        yield needs.NODES
        for reason in SCALE_UP_REASONS:
            yield Read(resources.EVENTS, _scope_of(unplaced), fields=f"reason={reason}", quiet=True)
        if _may_wait_for_a_handover(state, unplaced):
            yield from needs.occupied_nodes(state)
    elif any(pod.takes_room and not pod.ready for pod in state.pods.values()):
        yield needs.NODES


def _traces_of_mishaps(hurt: Sequence[Work]) -> Iterator[Read]:
    scope = _scope_of(hurt)
    for fields in (_WARNINGS, *(f"reason={reason}" for reason in NORMAL_REASONS)):
        yield Read(resources.EVENTS, scope, fields=fields, quiet=True)
    # The pods on a dead node outlive their cluster.
    failed = [work for work in hurt if work.state == State.FAILED]
    if names := {name for work in failed for name in cluster_names(work)}:
        yield Read(resources.PODS, scope, labels=one_of(CLUSTER_LABEL, names), quiet=True)
    if failed:
        yield needs.NODES


def pods_that_may_have_ended(asked: Sequence[Work]) -> Iterator[Read]:
    """A diagnosis does without the submitter of a job that is over, and its log does not."""
    for work in asked:
        if not work.is_ray:
            yield from other_kinds.pods_of([work], work.namespace)
        elif submission_mode(work.obj) == "K8sJobMode":
            yield Read(resources.PODS, work.namespace, labels=one_of(JOB_NAME_LABEL, {work.name}))


def why(state: ClusterState, namespace: str, choose: Choice) -> Iterator[Need]:
    yield from diagnosis(state, namespace, choose)
    yield from inside_ray(state, namespace, choose, is_sampled=True)
    asked = choose(known_work(state, namespace))
    for workload in (work.workload for work in asked if work.workload):
        yield Read(
            resources.EVENTS, namespace, fields=f"involvedObject.name={workload.name}", quiet=True
        )
    for uid in filter(None, map(record_uid, asked)):
        yield Read(resources.WORK_RECORDS, namespace, uid, quiet=True)
    if any(work.holds_quota for work in asked):
        yield summaries(namespace)
    if any(work.kind == "Deployment" for work in asked):
        # The Workloads of its evicted pods are gone.
        yield Read(resources.EVENTS, namespace, fields="involvedObject.kind=Workload", quiet=True)
    if started := [work for work in asked if work.holds_quota or work.state == State.UNMANAGED]:
        yield from (*_traces_of_mishaps(started), needs.NODES)
    if _unplaced(state, asked):
        yield from needs.occupied_nodes(state)
    # Running work is at risk from what waits in other queues, and waiting work waits for it.
    if any(work.waiting or work.holds_quota for work in asked):
        yield from (*needs.quota(state, namespace), *needs.scheduling(state, [namespace]))
    if any(work.waiting for work in asked):
        yield from work_ahead(state, namespace)
    # Kueue's configuration says when it deletes work that is over.
    yield from kueue_reads(state)


def work_ahead(state: ClusterState, scope: str | None) -> Iterator[Read]:
    """Waiting work is also behind that of other teams, which may be stuck or have a deadline."""
    own = (workload for workload in state.workloads if scope in (None, workload.namespace))
    if not any(workload.state == State.QUEUED for workload in own):
        return
    yield Read(
        resources.RUN_TIMES, scope if state.hidden(resources.WORKLOADS) else None, quiet=True
    )
    if not scope:
        return
    yield from needs.scheduling(state, [scope])
    queues = set(needs.neighbours(state, {scope}))
    rivals = [other for other in state.workloads if state.cluster_queue_name(other) in queues]
    with_jobs = {workload.namespace for workload in rivals if workload.owner.kind == "Job"}
    for namespace in needs.scopes_for(with_jobs):
        yield Read(resources.JOBS, namespace, labels=QUEUE_LABEL, quiet=True)
    others = {workload.namespace for workload in rivals} - {scope}
    for namespace in needs.scopes_for(others, calls_for_each=len(resources.QUEUEABLE)):
        yield from (Read(resource, namespace, quiet=True) for resource in resources.QUEUEABLE)


def everything(state: ClusterState) -> Iterator[Read]:
    """A snapshot reads all this, as any question may be asked of it later."""
    yield from (*diagnosis(state, None, lambda _: []), *needs.occupied_nodes(state))
    yield from other_kinds.objects(state, None)
    yield from (*_links(None), *needs.admission_checks(state, None))
    yield Read(resources.EVENTS, fields="involvedObject.kind=Workload", quiet=True)


def _links(scope: str | None) -> Iterator[Read]:
    yield from (Read(resources.PODS, scope, labels=key) for key in (CLUSTER_LABEL, JOB_NAME_LABEL))
    yield Read(resources.JOBS, scope, labels=f"{ORIGIN_LABEL}=RayJob", quiet=True)
    yield from other_kinds.every_pod(scope)
    for fields in (
        _WARNINGS,
        *(f"reason={reason}" for reason in (*SCALE_UP_REASONS, *NORMAL_REASONS)),
    ):
        yield Read(resources.EVENTS, scope, fields=fields, quiet=True)


def _positions(local_queues: set[tuple[str, str]]) -> Iterator[Read]:
    if len(local_queues) > needs.MOST_CALLS:
        return
    for namespace, name in local_queues:
        if namespace and name:
            yield Read(resources.QUEUE_VISIBILITY, namespace, name, quiet=True)


def _may_have_pods(work: Work) -> bool:
    may_run = work.holds_quota or work.state == State.UNMANAGED
    if not work.is_ray:
        # The pods of a job that has failed show why.
        return may_run or work.state == State.FAILED or work.adapter.has_gated_pods
    return may_run or not all(map(is_suspended, work.clusters))


def _rests_on_others(state: ClusterState, workloads: Sequence[Workload]) -> bool:
    """Others' Workloads can be a huge list, and work that simply lacks quota does without it."""
    if Read(resources.WORKLOADS) in state.listings or state.config.blocks_admission:
        return True
    if any(
        len(state.submitters.get(state.cluster_queue_name(workload), ())) > 1
        for workload in workloads
    ):
        return True
    forecaster = Forecaster(state)
    waiting = (
        forecaster.info(workload) for workload in workloads if workload.state == State.QUEUED
    )
    return any(
        info.queue.spec.preemption.is_on
        or info.queue.has_topology
        or forecaster.alone(info.workload).start == Start.NOW
        for info in waiting
        if info
    )


def _is_troubled(work: Work) -> bool:
    if not work.is_ray:
        return not (work.workloads and all(each.pods_ready for each in work.workloads))
    if not work.status.is_running:
        return True
    ready, wanted = work.workers or (0, 0)
    return ready != wanted


def _unplaced(state: ClusterState, among: Sequence[Work]) -> list[Work]:
    if not any(pod.unschedulable for pod in state.pods.values()):
        return []
    found = Chains(state)
    return [work for work in among if any(pod.unschedulable for pod in found.of(work).pods)]


def _may_wait_for_a_handover(state: ClusterState, unplaced: Sequence[Work]) -> bool:
    """A list of all pods is long, and is worth reading only if some of them may be stopping."""
    evicted = (workload for workload in state.workloads if workload.eviction)
    preemptors = {uids[0] for workload in evicted if (uids := workload.preemptor_uids)}
    if any(work.workload and work.workload.uid in preemptors for work in unplaced):
        return True
    pods = state.pods.values()
    return any(may_be_a_handover(pod, state.taken_at) for pod in pods)


def _scope_of(among: Sequence[Work]) -> str | None:
    namespaces = {work.namespace for work in among}
    return namespaces.pop() if len(namespaces) == 1 else None
