"""Who takes the room on the nodes, and why a pod finds none.

An autoscaler may add nodes.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from raykueue.diagnosis.readers import Reader
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, annotation, controller_of, text_at
from raykueue.k8s.pods import Pod
from raykueue.k8s.quantities import readable_amount, readable_amounts
from raykueue.kinds.pods import parent_of
from raykueue.kueue.flavors import ResourceFlavor, joined
from raykueue.kueue.labels import WORKLOAD_ANNOTATION
from raykueue.kueue.pod_sets import PodSet, total_usage
from raykueue.kueue.workloads import Identity
from raykueue.scheduler.cache.snapshot import Snapshot
from raykueue.scheduler.cache.workload_info import Flavors, WorkloadInfo
from raykueue.scheduler.topology.pod_holders import PodHolders
from raykueue.state.chains import maker_of
from raykueue.state.cluster_state import ClusterState
from raykueue.state.nodes import Host, Nodes, nodes_in
from raykueue.state.work import Work, joined_work
from raykueue.text import counted, listed

_MOST_NAMED = 4

Rooms = Mapping[Host, Counter[str]]


class Occupant(NamedTuple):
    owner: Identity
    # Whether a Workload holds quota for it.
    is_queued: bool


class Occupants:
    """Whose the pods on the nodes are."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._holders = PodHolders(state)

    @cached_property
    def nodes(self) -> Nodes:
        return nodes_in(self._state)

    def on(self, nodes: Iterable[Host]) -> dict[Occupant, Counter[str]]:
        taken: dict[Occupant, Counter[str]] = {}
        for pod, requests in (pair for node in nodes for pair in node.taken):
            taken.setdefault(self.of(pod), Counter()).update(requests)
        return taken

    def stopping_in_way_of(
        self, requests: Mapping[str, int], nodes: Iterable[Host]
    ) -> list[Identity]:
        """Return the work whose pods, once they have stopped, leave room for such a pod."""
        for node in nodes:
            if not (short := _lacking(requests, [node.free])):
                continue
            stopping = [
                (owner, taken)
                for pod, taken in node.taken
                if any(map(taken.get, short)) and (owner := self.if_stopping(pod))
            ]
            if not _lacking(
                requests, [total_usage([node.free, *(taken for _, taken in stopping)])]
            ):
                return [owner for owner, _ in stopping]
        return []

    def if_stopping(self, pod: Pod) -> Identity | None:
        """The pods of evicted work outlive their cluster by a moment, with no sign on them."""
        evicted = self._evicted.get((pod.namespace, annotation(pod.obj, WORKLOAD_ANNOTATION)))
        return evicted or (self.of(pod).owner if pod.is_deleting else None)

    @cached_property
    def _evicted(self) -> dict[tuple[str, str], Identity]:
        return {
            (workload.namespace, workload.name): workload.owner
            for workload in self._state.workloads
            if workload.eviction
        }

    def of(self, pod: Pod) -> Occupant:
        if work := self.work_of(pod):
            return Occupant(work.identity, work.holds_quota)
        if workload := self._holders.of(pod):
            return Occupant(workload.owner, is_queued=True)
        owner = controller_of(pod.obj)
        kind, name = parent_of(pod.obj) or (text_at(owner, "kind"), text_at(owner, "name"))
        identity = Identity(kind or "Pod", pod.namespace, name or pod.name)
        return Occupant(identity, self._holders.is_hidden_for(pod))

    def work_of(self, pod: Pod) -> Work | None:
        return self._by_maker.get((pod.namespace, *(maker_of(pod) or ())))

    def pods_beside(self, pod: Pod) -> list[Pod]:
        """Return all the pods of its maker, itself included."""
        maker = maker_of(pod)
        every = self._state.pods.values()
        return [
            each for each in every if each.namespace == pod.namespace and maker_of(each) == maker
        ]

    @cached_property
    def _by_maker(self) -> dict[object, Work]:
        return {
            (work.namespace, *maker): work
            for work in joined_work(self._state, None)
            if self._state.sees(resources.WORKLOADS, work.namespace)
            for maker in work.pod_makers
        }


def nodes_left_out(nodes: Nodes, pod_spec: Obj, *flavors: ResourceFlavor) -> str:
    """Return a sentence to append, on the nodes that would suit the pod and take none now."""
    out = [
        f"{node.name} ({node.why_out})" for node in nodes.out_and_suiting(pod_spec, joined(flavors))
    ]
    return f" That leaves out {listed(out, _MOST_NAMED)}." if out else ""


class Candidates(NamedTuple):
    """The nodes that suit a pod set, on the flavors that it is given."""

    pod_set: PodSet
    flavors: Sequence[ResourceFlavor]
    hosts: Sequence[Host]


def candidates_for(snapshot: Snapshot, info: WorkloadInfo, flavors: Flavors) -> list[Candidates]:
    """Return none where today's nodes are not known, or are not those that it would run on."""
    state, nodes = snapshot.state, nodes_in(snapshot.state)
    used = {flavor for by_resource in flavors.values() for flavor in by_resource.values()}
    if not nodes.are_known or snapshot.nodes_come_later(info.queue, used):
        return []
    every = []
    for pod_set in (pod_set for pod_set in info.pod_sets if pod_set.count):
        chosen = list(map(state.flavor, sorted(set(flavors.get(pod_set.name, {}).values()))))
        every.append(Candidates(pod_set, chosen, nodes.suiting(pod_set.spec, joined(chosen))))
    return every


def pods_with_no_node(every: Sequence[Candidates]) -> list[str]:
    """Warn of work that fits its quota, and that today's nodes could not hold if empty."""
    if warnings := [warning for each in every if (warning := _with_no_node(*each))]:
        return warnings
    wanted = Counter[str]()
    for pod_set, _, _ in every:
        wanted.update({name: size * pod_set.count for name, size in pod_set.per_pod.items()})
    suiting_any = {host for each in every for host in each.hosts}
    there = Counter(total_usage(host.allocatable for host in suiting_any))
    if not (lacking := wanted - there):
        return []
    needed = readable_amounts({name: wanted[name] for name in lacking})
    offered = readable_amounts({name: there[name] for name in lacking})
    return [
        f"Its pods need {needed} together, and the nodes for them have {offered}, unless an "
        "autoscaler adds more."
    ]


def _with_no_node(
    pod_set: PodSet, flavors: Sequence[ResourceFlavor], suitable: Sequence[Host]
) -> str | None:
    where = f" on flavor {listed(flavor.name for flavor in flavors)}" if flavors else ""
    lead = f"No node could hold a pod of {pod_set.name}{where}, unless an autoscaler adds one: it"
    if not suitable:
        return f"{lead} has no ready node that suits its selector and tolerations."
    if fault := too_large(pod_set.per_pod, suitable):
        return f"{lead} {fault}."
    room = pack(pod_set.per_pod, pod_set.count, (Counter(host.allocatable) for host in suitable))
    if room == pod_set.count:
        return None
    return (
        f"The nodes could hold only {room} of the {pod_set.count} pods of {pod_set.name}{where}, "
        "even when empty, unless an autoscaler adds more."
    )


def pack(requests: Mapping[str, int], count: int, rooms: Iterable[Counter[str]]) -> int:
    """Put each such pod in the first room that holds it, and return how many found one."""
    sizes, left = +Counter(requests), count
    for room in rooms:
        if taken := min([left, *(room[name] // size for name, size in sizes.items())]):
            room.subtract({name: size * taken for name, size in sizes.items()})
            left -= taken
        if not left:
            break
    return count - left


def all_fit(pods: Iterable[tuple[Mapping[str, int], Sequence[Host]]], rooms: Rooms) -> bool:
    """Put each pod, the largest first, on the first of its nodes with room. It uses `rooms` up."""

    def size(requests: Mapping[str, int]) -> list[int]:
        devices = sum(amount for name, amount in requests.items() if "/" in name)
        return [devices, requests.get("cpu", 0), requests.get("memory", 0)]

    in_order = sorted(pods, key=lambda pod: size(pod[0]), reverse=True)
    return all(pack(requests, 1, (rooms[host] for host in hosts)) for requests, hosts in in_order)


def too_large(requests: Mapping[str, int], nodes: Sequence[Host]) -> str | None:
    """The words read on from "it". There are none if one of the nodes would hold the pod when
    empty.
    """
    rooms = [node.allocatable for node in nodes]
    if not (lacking := _lacking(requests, rooms)):
        return None
    return (
        f"needs {readable_amounts({key: requests[key] for key in lacking})}, and no node that "
        f"suits it has more than {readable_amounts(lacking)}"
    )


def too_little_room(
    requests: Mapping[str, int], nodes: Sequence[Host], occupants: Occupants, reader: Reader
) -> str | None:
    """Return None if there is room, so that something other than size keeps the pod off."""
    if not (lacking := _lacking(requests, [node.free for node in nodes])):
        return None
    key = scarcest(requests, nodes)
    total = readable_amount(key, sum(node.allocatable.get(key, 0) for node in nodes))
    message = (
        f"It needs {readable_amounts({name: requests[name] for name in lacking})}. The "
        f"{counted(len(nodes), 'node')} for it can hold {total} {key} in all, and the most that is "
        f"free on one is {readable_amounts(lacking)}."
    )
    taken = occupants.on(nodes)
    for is_queued, title in (
        (True, "Queued work takes"),
        (False, "Pods outside Kueue's quota take"),
    ):
        if users := reader.amounts(users_of(taken, key, is_queued=is_queued)):
            message += (
                f" {title} {readable_amount(key, sum(users.values()))}: "
                f"{users_in_words(key, users)}."
            )
    return message


def scarcest(requests: Mapping[str, int], nodes: Sequence[Host]) -> str:
    """Return the resource for lack of which no node takes the pod now, if there is one."""
    lacking = _lacking(requests, [node.free for node in nodes])
    return max(lacking, key=lambda name: "/" in name, default="")


def users_in_words(resource: str, users: Mapping[Identity, int]) -> str:
    ranked = sorted(users, key=lambda user: (-users[user], user))
    return listed(
        (f"{job} ({readable_amount(resource, users[job])})" for job in ranked), _MOST_NAMED
    )


def users_of(
    taken: Mapping[Occupant, Counter[str]], resource: str, *, is_queued: bool
) -> dict[Identity, int]:
    return {
        occupant.owner: amounts[resource]
        for occupant, amounts in taken.items()
        if occupant.is_queued == is_queued and amounts[resource]
    }


def _lacking(requests: Mapping[str, int], rooms: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """Return what the room that comes nearest has of each resource that is short."""
    lacks = (
        {name: room.get(name, 0) for name, size in requests.items() if size > room.get(name, 0)}
        for room in rooms
    )
    return min(
        lacks,
        key=lambda room: (len(room), -sum(has / requests[name] for name, has in room.items())),
    )
