"""`simulate` tells what Kueue would do if some objects were applied and others deleted."""

from collections.abc import Sequence
from dataclasses import dataclass

import click

from kubectl_raykueue.cli import changes
from kubectl_raykueue.cli.options import ManifestOptions
from kubectl_raykueue.manifests.applying import apply
from kubectl_raykueue.printing.simulation import print_simulation, simulation_data
from kubectl_raykueue.printing.terminal import notify, print_data
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, map_at
from raykueue.kueue.workloads import ENDED, Identity
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden
from raykueue.state.work import absent_products
from raykueue.text import did_you_mean, listed
from raykueue.views.what_if import outcome_of

_QUEUES = (resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES, resources.COHORTS)
_SHORT_NAMES = {"lq": "localqueue", "cq": "clusterqueue", "wl": "workload", "kwl": "workload"}


@dataclass(frozen=True, kw_only=True)
class Options(ManifestOptions):
    delete: Sequence[str]
    trace: str | None


def run(options: Options) -> int:
    if options.offline and (options.delete or not options.files):
        raise click.UsageError("--offline has only what -f gives it, and nothing to delete")
    targets = list(dict.fromkeys(map(_parse, options.delete)))
    documents = changes.read_documents(options)
    source = options.source()
    if options.files and not documents:
        raise RaykueueError(f"there is no object in {listed(options.files)}")
    state = source.state(changes.needs_of(options, source, documents))
    namespace = options.namespace(source)
    if not state.is_offline:
        state.require(resources.CLUSTER_QUEUES)
        if options.trace:
            state.require(resources.LOCAL_QUEUES)
            state.require(resources.FLAVORS)
    if options.trace and state.hidden(resources.COHORTS) == Hidden.FORBIDDEN:
        state.require(resources.COHORTS)
    found = [_find(state, namespace, *target) for target in targets]
    jobs = dict.fromkeys(job for job in found if isinstance(job, Identity))
    queues = [entry for entry in found if not isinstance(entry, Identity)]
    # Kueue's finalizer keeps a ClusterQueue for as long as work holds its quota.
    held = [queue for queue in queues if not options.trace and _is_in_use(state, queue, jobs)]
    proposal = changes.propose(options, source, state, documents, list(map(_terminating, held)))
    changes.require_sound(proposal)
    applied = apply(proposal, list(jobs), [queue for queue in queues if queue not in held])
    changes.tell_findings(applied.results)
    if options.trace:
        from kubectl_raykueue.cli.traces import replay_trace

        if jobs or any(result.stored for result in applied.results):
            notify(["a replay has only the work of its trace, and none from -f or the cluster"])
        is_changed = (documents or queues) and not state.is_offline
        replay_trace(
            options.trace, applied.trial.state, state if is_changed else None, options.output
        )
    else:
        applied.trial.run_everywhere()
        outcome = outcome_of(applied.trial, applied.unqueued, applied.left_out)
        if options.output:
            print_data(simulation_data(outcome), options.output)
        else:
            print_simulation(outcome)
    assumed = proposal.notices if documents else []
    notify([*state.notices(), *absent_products(state), *assumed, *source.notices])
    return int(any(result.is_refused for result in applied.results))


def _parse(word: str) -> tuple[str, str]:
    kind, _, name = word.partition("/")
    if not (kind and name):
        raise click.UsageError(f'--delete takes KIND/NAME, such as rayjob/train, and not "{word}"')
    kind = kind.lower().partition(".")[0]
    return _SHORT_NAMES.get(kind, kind), name


def _find(state: ClusterState, namespace: str, kind: str, name: str) -> Identity | Obj:
    """This finds a queue, or work of any kind that has a Workload."""
    for resource in _QUEUES:
        if kind in (resource.kind.lower(), resource.plural):
            scope = namespace if resource.namespaced else ""
            if found := state.get(resource, name, scope):
                return found
            state.require(resource, scope or None)
            names = (
                object_name for where, object_name in state.objects(resource) if where == scope
            )
            raise RaykueueError(f'{resource.kind} "{name}" not found{did_you_mean(name, names)}')
    state.require(resources.WORKLOADS, namespace)
    jobs = {
        (word.lower(), called): workload.owner
        for workload in state.workloads
        if workload.namespace == namespace and workload.state not in ENDED
        for word, called in (
            (workload.owner.kind, workload.owner.name),
            ("workload", workload.name),
        )
    }
    if job := jobs.get((kind, name)) or jobs.get((kind.removesuffix("s"), name)):
        return job
    hint = did_you_mean(f"{kind}/{name}", map("/".join, jobs))
    raise RaykueueError(f"{kind}/{name} neither waits nor runs in namespace {namespace}{hint}")


def _is_in_use(state: ClusterState, queue: Obj, deleted: dict[Identity, None]) -> bool:
    return resources.CLUSTER_QUEUES.holds(queue) and any(
        workload.admitting_queue == queue["metadata"]["name"]
        and workload.holds_quota
        and workload.owner not in deleted
        for workload in state.workloads
    )


def _terminating(obj: Obj) -> Obj:
    return obj | {
        "metadata": map_at(obj, "metadata") | {"deletionTimestamp": "1970-01-01T00:00:00Z"}
    }
