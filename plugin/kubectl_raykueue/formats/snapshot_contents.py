"""Which objects go into a snapshot. `reads/fields.py` says which of their fields do."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubectl_raykueue.formats.snapshot_header import header_of
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.k8s import installation, resources
from raykueue.k8s.objects import (
    FACTS,
    Obj,
    kind_of,
    label,
    map_at,
    name_of,
    namespace_of,
    namespaced_name,
    uid_of,
)
from raykueue.k8s.pods import read_pod
from raykueue.k8s.resources import Resource
from raykueue.kinds.registry import OTHER_RESOURCES
from raykueue.ray.operator import operator_namespaces
from raykueue.reads.fields import OTHER_POD
from raykueue.reads.trimming import shareable
from raykueue.state.chains import Chains, maker_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key
from raykueue.state.mishaps import names_with_traces
from raykueue.state.other_work import all_work
from raykueue.state.releases import OPERATOR_LABEL

# In other namespaces, these still bear on a team's place in line.
SHARED = (
    resources.WORKLOADS,
    resources.LOCAL_QUEUES,
    resources.LIMIT_RANGES,
    resources.CLAIM_TEMPLATES,
    resources.QUEUE_VISIBILITY,
    resources.RUN_TIMES,
    resources.DEPLOYMENTS,
    resources.CONFIG_MAPS,
)


def snapshot_of(state: ClusterState, namespace: str | None, *, with_messages: bool) -> Obj:
    """With a `namespace`, the Ray objects of others are left out, and so are their messages."""
    contents = _Contents(state, namespace, with_messages=with_messages)
    items = sorted(contents.items(), key=kind_of)
    return {"apiVersion": "v1", "kind": "List", **contents.header(), "items": items}


class _Contents:
    def __init__(self, state: ClusterState, namespace: str | None, *, with_messages: bool) -> None:
        self._state = state
        self._namespace = namespace
        self._with_messages = with_messages
        chains, every = Chains(state), all_work(state, namespace)
        self._parts = {uid_of(obj) for work in every for obj in chains.of(work).objects}
        # Pods that were replaced show how a job failed, and those that are gated whose they are.
        others = (work for work in every if not work.is_ray)
        self._parts |= {uid_of(pod.obj) for work in others for pod in chains.every_pod_of(work)}
        # Pods and clusters that are gone have left Events, and those on a dead node remain.
        self._traces = {
            (work.namespace, name) for work in every for name in names_with_traces(chains, work)
        }
        self._parts |= {
            uid_of(pod.obj)
            for key, pod in state.pods.items()
            if key in self._traces and maker_of(pod)
        }
        self._stuck = self._stuck_elsewhere() if namespace else {}

    def header(self) -> Obj:
        # The Ray objects of others were read only to learn which of them are stuck.
        listings = {
            read: listing
            for read, listing in self._state.listings.items()
            if read.resource not in resources.QUEUEABLE
            or read.discovery
            or self._namespace in (None, read.namespace)
        }
        return header_of(replace(self._state, listings=listings))

    def items(self) -> Iterator[Obj]:
        for resource in sorted({read.resource for read in self._state.listings}):
            objects = self._state.objects(resource)
            for key in sorted(objects):
                if item := self._item(resource, objects[key]):
                    yield item
        for report in sorted(self._state.ray.said if self._state.ray else (), key=namespaced_name):
            if self._namespace in (None, namespace_of(report)):
                yield shareable(report, with_messages=self._with_messages)

    def _item(self, resource: Resource, obj: Obj) -> Obj | None:
        if resource == resources.PODS and uid_of(obj) not in self._parts:
            if read_pod(obj).takes_room and self._state.sees(resources.NODES):
                return shareable(obj, with_messages=False, shape=OTHER_POD)
            return None
        is_of_others = self._namespace and namespace_of(obj) not in ("", self._namespace)
        if (is_of_others and resource not in SHARED) or not self._matters(resource, obj):
            return None
        item = shareable(obj, with_messages=self._with_messages and not is_of_others)
        if resource == resources.WORKLOADS and namespaced_name(obj) in self._stuck:
            item[FACTS] = {"stuck": self._stuck[namespaced_name(obj)]}
        return item

    def _matters(self, resource: Resource, obj: Obj) -> bool:
        """Some kinds are read in bulk, to find the few objects that an answer needs."""
        kueue = self._state.kueue
        match resource:
            case resources.EVENTS:
                about = map_at(obj, "involvedObject")
                is_a_trace = (namespace_of(obj), about.get("name")) in self._traces
                is_a_denied_run = about.get("kind") == "CronJob" and obj.get("type") == "Warning"
                is_of_a_part = about.get("kind") == "Workload" or about.get("uid") in self._parts
                return is_of_a_part or is_a_trace or is_a_denied_run
            case resources.CONFIG_MAPS:
                is_ours = name_of(obj) == installation.SETTINGS_CONFIG_MAP
                return is_ours or namespaced_name(obj) == kueue.config_map
            case resources.DEPLOYMENTS:
                return (
                    self._is_kueues(obj)
                    or name_of(obj) == installation.MONITOR
                    or uid_of(obj) in self._parts
                )
            case resources.CLUSTER_ROLE_BINDINGS:
                return bool(operator_namespaces(obj))
        return resource not in OTHER_RESOURCES or uid_of(obj) in self._parts

    def _is_kueues(self, deployment: Obj) -> bool:
        is_its_operator = label(deployment, OPERATOR_LABEL).startswith("kueue")
        return deployment is self._state.kueue.deployment or is_its_operator

    def _stuck_elsewhere(self) -> dict[Key, Obj]:
        """Work that waits behind stuck work has another verdict, so that fact has to be kept."""
        diagnoser = Diagnoser(self._state)
        stuck = {}
        for workload in self._state.workloads:
            if workload.namespace == self._namespace or not workload.holds_quota:
                continue
            if found := diagnoser.why_stuck(workload):
                key = workload.namespace, workload.name
                stuck[key] = {"cause": found.cause, "verdict": found.verdict}
        return stuck
