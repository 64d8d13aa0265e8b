"""What each of Ray's nodes really uses, as its reporter tells the head every five seconds."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType, field

from raykueue.ray.runtime.dashboard_api import NAME, Amount, Amounts, Data, Get, Time, decoded

_MIB = 2**20
# The head goes on giving a node's last figures when its reporter has stopped.
_CHANGES_WITHIN = timedelta(seconds=30)
_CLOCKS_AGREE_SECONDS = 60
_CACHED_SECONDS = 15

_Size = Annotated[int, Meta(ge=0, le=2**62)]


class GpuStats(Struct, frozen=True, rename="camel", omit_defaults=True):
    index: int
    utilization: Annotated[float, Meta(ge=0, le=100)] | None = None
    memory: _Size | None = None
    memory_total: _Size | None = None


class NodeStats(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The figures of one node. CPU is in cores, and memory in bytes."""

    hostname: str
    ip: str = ""
    # The node's own time for them, and when by our clock that was last known to be new.
    clock: Time | None = None
    changed_at: Annotated[datetime, Meta(tz=True)] | None = None
    cpu: Amount | None = None
    memory: _Size | None = None
    memory_total: _Size | None = None
    # What Ray takes it to have, and all that its container sees.
    logical_gpus: Amount = 0
    gpus: tuple[GpuStats, ...] = ()

    def is_current(self, at: datetime) -> bool:
        return bool(self.changed_at and at - self.changed_at <= _CHANGES_WITHIN)


class Summary(NamedTuple):
    nodes: list[NodeStats]
    # These two are seconds by the head's clock.
    head_started_at: float | None = None
    head_clock: float | None = None


class _Gpu(Struct, rename="camel"):
    index: int
    utilization_gpu: float | None = None
    memory_used: float | None = None
    memory_total: float | None = None


class _Raylet(Struct, rename="camel"):
    state: str = "ALIVE"
    is_head_node: bool = False
    start_time_ms: Time | None = None
    resources_total: Amounts = {}


class _Node(Struct, rename="camel"):
    """A node whose reporter has yet to report has only `raylet`."""

    raylet: _Raylet = field(default_factory=_Raylet)
    hostname: str = ""
    ip: str = ""
    now: Time | None = None
    cpu: Amount | None = None
    cpus: list[Amount | None] = []
    mem: list[float] = []
    cgroup_mem: list[float] | UnsetType | None = UNSET
    gpus: list[_Gpu] | None = None


class _Nodes(Struct):
    summary: list[_Node]


def summary_from(get: Get, now: datetime, earlier: Sequence[NodeStats]) -> Summary:
    alive = _live_nodes(get)
    if alive and all(now.timestamp() - (node.now or 0) > _CACHED_SECONDS for node in alive):
        # The dashboard answers with what it made for the last caller, however long ago, and then
        # makes a new reply. Older releases, such as 2.9, do so in spite of `nocache`.
        alive = _live_nodes(get)
    before = {(node.hostname, node.ip): node for node in earlier}
    nodes = [
        _stats(node, now, before.get((node.hostname, node.ip)))
        for node in alive
        if NAME.fullmatch(node.hostname)
    ]
    if not (head := next((node for node in alive if node.raylet.is_head_node), None)):
        return Summary(nodes)
    return Summary(nodes, head.raylet.start_time_ms and head.raylet.start_time_ms / 1000, head.now)


def _live_nodes(get: Get) -> list[_Node]:
    every = decoded(get, "/nodes?view=summary&nocache=1", Data[_Nodes]).data.summary
    return [node for node in every if node.raylet.state == "ALIVE"]


def _stats(node: _Node, now: datetime, earlier: NodeStats | None) -> NodeStats:
    # With no cgroup to read, Ray gives a CPU of 0 and the machine's memory.
    has_cgroup = node.cgroup_mem is not None
    # The percentage is of the CPU limit rounded down, so under one core it is always 0.
    cores = node.cpus[0] if node.cpus and has_cgroup else None
    total, _, _, used = node.mem if len(node.mem) == 4 and has_cgroup else [None] * 4
    return NodeStats(
        node.hostname,
        node.ip if NAME.fullmatch(node.ip) else "",
        node.now,
        _changed_at(node.now, now, earlier),
        cpu=round(node.cpu * cores / 100, 3) if cores and node.cpu is not None else None,
        memory=_size(used),
        memory_total=_size(total),
        logical_gpus=node.raylet.resources_total.get("GPU", 0),
        gpus=tuple(
            GpuStats(
                gpu.index,
                percentage(gpu.utilization_gpu),
                from_mebibytes(gpu.memory_used),
                from_mebibytes(gpu.memory_total),
            )
            for gpu in node.gpus or ()
        ),
    )


def _changed_at(clock: float | None, now: datetime, earlier: NodeStats | None) -> datetime | None:
    """At first sight, figures from a clock that is wrong cannot be told from old ones."""
    if clock is None:
        return None
    if earlier:
        return earlier.changed_at if earlier.clock == clock else now
    return now if abs(now.timestamp() - clock) <= _CLOCKS_AGREE_SECONDS else None


def percentage(value: float | None) -> float | None:
    """A driver that cannot tell, as with MIG, gives -1 or a huge number."""
    return value if value is not None and 0 <= value <= 100 else None


def from_mebibytes(value: float | None) -> int | None:
    return None if value is None else _size(value * _MIB)


def _size(value: float | None) -> int | None:
    return int(value) if value is not None and 0 <= value < 2**50 else None
