"""Ray objects are named on the command line as kubectl allows, or by a pod or Workload of
theirs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.errors import RaykueueError
from raykueue.k8s.resources import PODS, QUEUEABLE, WORKLOADS
from raykueue.state.chains import maker_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Read
from raykueue.state.work import Work, joined_work, work_in
from raykueue.text import did_you_mean

_RESOURCES = {resource.kind: resource for resource in (*QUEUEABLE, WORKLOADS, PODS)}
_KINDS = {
    f"{name}{suffix}": resource.kind
    for resource in _RESOURCES.values()
    for name in (resource.kind.lower(), resource.plural)
    for suffix in ("", f".{resource.group}", *(f".{v}.{resource.group}" for v in resource.versions))
} | {"po": "Pod", "wl": "Workload", "kwl": "Workload"}


class Reference(NamedTuple):
    """An empty kind or name stands for any."""

    kind: str
    name: str


def kind_named(word: str) -> str:
    return _KINDS.get(word.lower(), "")


def parse_references(words: Sequence[str]) -> list[Reference]:
    """Take `NAME`, `KIND/NAME`, `KIND NAME` or `KIND`, and several names of any of those."""
    kind = kind_named(words[0]) if words else ""
    if kind and len(words) > 1:
        return [Reference(kind, name) for name in words[1:]]
    if kind and _RESOURCES[kind] in QUEUEABLE:
        return [Reference(kind, "")]
    return [_parse(word) for word in words]


def parse_reference(words: Sequence[str]) -> Reference:
    # Where a name is needed, a lone `rayjob` is the name of something.
    references = [_parse(words[0])] if len(words) == 1 else parse_references(words)
    if len(references) != 1:
        raise click.UsageError("name one object, as NAME, KIND/NAME or KIND NAME")
    return references[0]


def pod_reads(
    state: ClusterState, scope: str | None, references: Sequence[Reference]
) -> Iterator[Read]:
    """A bare name is tried as a pod's only once it is known to be nothing else."""
    if not (scope and references and Read(WORKLOADS, scope) in state.listings):
        return
    every = joined_work(state, scope)
    for reference in references:
        is_read = state.get(PODS, reference.name, scope)
        if reference.kind in ("", "Pod") and (is_read or not matching(state, [reference], every)):
            yield Read(PODS, scope, reference.name, quiet=True)


def matching(
    state: ClusterState, references: Sequence[Reference], every: Sequence[Work]
) -> list[Work]:
    """Where nothing is named, all the work matches."""
    found: dict[Work, None] = {}
    for kind, name in references or [Reference("", "")]:
        own = [work for work in every if kind in ("", work.kind) and name in ("", work.name)]
        found |= dict.fromkeys(
            own or (work for work in every if _has_part(state, work, kind, name))
        )
    return list(found)


def find_work(
    diagnoser: Diagnoser, scope: str | None, every: Sequence[Work], reference: Reference
) -> list[Work]:
    state, (kind, name) = diagnoser.state, reference
    found = matching(state, [reference], every)
    for work in found:
        if name not in ("", work.name):
            diagnoser.notices[f"{name} belongs to {work.reference}, which is shown"] = None
    if found or not name:
        return found
    for resource in (WORKLOADS, PODS):
        if kind in ("", resource.kind) and state.get(resource, name, scope or ""):
            raise RaykueueError(f'{resource.kind} "{name}" belongs to no Ray object that you see')
    if kind and (kind != "Pod" or state.hidden(PODS)):
        state.require(_RESOURCES[kind], scope)
    where = f" in namespace {scope}" if scope else ""
    hint = did_you_mean(name, (work.name for work in every if kind in ("", work.kind)))
    if namesake := next((work for work in every if work.name == name), None):
        hint = f'; did you mean "{namesake.reference}"?'
    raise RaykueueError(f'{kind or "Ray object"} "{name}" not found{where}{hint}')


def find_one(diagnoser: Diagnoser, namespace: str, reference: Reference) -> Work:
    found = find_work(diagnoser, namespace, work_in(diagnoser.state, namespace), reference)
    if len(found) > 1:
        choices = " or ".join(work.reference for work in found)
        raise RaykueueError(f'"{reference.name}" is ambiguous; say {choices}')
    return found[0]


def _has_part(state: ClusterState, work: Work, kind: str, name: str) -> bool:
    pod = state.pods.get((work.namespace, name))
    parts = {
        "RayCluster": name in work.cluster_names,
        "Workload": any(workload.name == name for workload in work.workloads),
        "Pod": bool(pod and maker_of(pod) in work.pod_makers),
    }
    return parts.get(kind, False) if kind else any(parts.values())


def _parse(word: str) -> Reference:
    kind, slash, name = word.rpartition("/")
    if slash and not kind_named(kind):
        hint = did_you_mean(kind.lower(), _KINDS) or "; use raycluster, rayjob or rayservice"
        raise click.UsageError(f'"{kind}" is not a kind that Kueue queues{hint}')
    if not name:
        raise click.UsageError(f'"{word}" has no name in it')
    return Reference(kind_named(kind), name)
