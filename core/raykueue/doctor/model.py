"""raykueue's model beside what Kueue reports, to show how far it can be trusted."""

from collections.abc import Iterator, Mapping
from typing import Any

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.explanation import HOW_TO_REPORT
from raykueue.doctor.results import Symptom
from raykueue.forecast.assumptions import about_kueue
from raykueue.k8s import resources
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.messages import cause_in
from raykueue.kueue.workloads import State
from raykueue.scheduler.cache.quota_tree import QueueNode
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.fair_sharing import reported_share_of
from raykueue.text import listed


def compare_with_kueue(diagnoser: Diagnoser) -> Iterator[Symptom]:
    state = diagnoser.state
    for needed in (resources.WORKLOADS, resources.CLUSTER_QUEUES):
        state.require(needed)
    snapshot = diagnoser.forecaster.snapshot
    # Lists are read one after another, so a queue whose work has just changed says nothing.
    steady = [queue for queue in snapshot.queues.values() if _is_steady(snapshot, queue)]
    usage = {queue.name: _usage_difference(queue) for queue in steady}
    unsteady_trees = {queue.root for queue in set(snapshot.queues.values()).difference(steady)}
    shares = {}
    for node in snapshot.walk():
        reported = node.spec.reported_share
        if reported is not None and not (node.cycle or node.root in unsteady_trees):
            ours = reported_share_of(node, state.kueue.features).weighted
            differs = f"{node.kind} {node.name} has a share of {reported}, not {ours}"
            shares[node.kind, node.name] = "" if ours == reported else differs
    causes = dict(_causes(diagnoser))
    differences = list(filter(None, [*usage.values(), *shares.values(), *causes.values()]))
    tally = (
        f"The model agrees with Kueue on the usage of {_agreeing(usage)} ClusterQueues, on "
        f"{_agreeing(shares)} shares, and on the causes of {_agreeing(causes)} waiting Workloads."
    )
    message = " ".join([tally, *map(str, about_kueue(state))])
    if differences:
        advice = f"Run doctor again, as Kueue may have been at work. If it stays: {HOW_TO_REPORT}"
        yield Symptom("warning", f"{message} Kueue says that {listed(differences, 5)}.", advice)
    else:
        yield Symptom("ok", message)


def _is_steady(snapshot: Snapshot, queue: QueueNode) -> bool:
    spec = queue.spec
    is_counted = spec.reserving == len(list(snapshot.holders_in(queue)))
    return spec.has_status and is_counted and not spec.has_unseen_edit


def _usage_difference(queue: QueueNode) -> str:
    for key, reported in queue.spec.reserved.items():
        if reported != (ours := queue.usage.get(key, 0)):
            theirs, mine = (readable_amount(key.resource, amount) for amount in (reported, ours))
            what = f"{key.resource} of {key.flavor}"
            return f"ClusterQueue {queue.name} uses {theirs} {what}, not {mine}"
    return ""


def _causes(diagnoser: Diagnoser) -> Iterator[tuple[object, str]]:
    for workload in diagnoser.state.workloads:
        if workload.state == State.QUEUED and cause_in(workload.message):
            forecast = diagnoser.forecaster.forecast(workload)
            said = cause_in(diagnoser.disagreements.contrary_message(workload, forecast))
            ours = forecast.obstacle.cause if forecast.obstacle else "a start"
            yield workload, f"{workload.owner} has {said}, not {ours}" if said else ""


def _agreeing(differences: Mapping[Any, str]) -> str:
    return f"{list(differences.values()).count('')} of {len(differences)}"
