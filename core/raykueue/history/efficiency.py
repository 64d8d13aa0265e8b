"""The summary of one job's samples: how much of what it held it used.

As in Princeton's Jobstats, utilisation is judged by its mean and memory by its peak. What was not
measured is None, and never 0. CPU is in cores, memory in bytes, and utilisation from 0 to 100.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, NamedTuple, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

Number = TypeVar("Number", int, float)
_Time = Annotated[datetime, Meta(tz=True)]

FEWEST_SAMPLES = 10
# The totals count every GPU and pod. These bound only how many are kept one by one.
MOST_GPUS = 256
MOST_GROUPS = 32


class GpuSample(NamedTuple):
    # Its index, as `nvidia-smi` shows it.
    device: str
    utilization: float | None = None
    memory: int | None = None
    memory_total: int | None = None


class PodSample(NamedTuple):
    name: str
    # Its pod set, such as a worker group.
    group: str = ""
    gpus: Sequence[GpuSample] = ()
    cpu: float | None = None
    memory: int | None = None
    cpu_request: float | None = None
    memory_request: int | None = None


class Sample(NamedTuple):
    at: datetime
    # It stands for the time since the last sample, unless that one is older than this.
    follows_from: datetime
    held_gpus: int
    reserved_gpus: float | None
    pods: Sequence[PodSample]
    # A GPU or a CPU of the job was seen to be busy.
    computes: bool = False


class Readings(Struct, frozen=True, omit_defaults=True):
    count: int = 0
    total: float = 0.0
    peak: float | None = None

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None

    def plus(self, values: Iterable[float | None]) -> "Readings":
        known = [float(value) for value in values if value is not None]
        return Readings(
            self.count + len(known), self.total + sum(known), _largest(self.peak, *known)
        )


class Quiet(Struct, frozen=True):
    """A run of samples, up to the last, that were all at 0."""

    since: _Time
    samples: int = 1


class GpuUse(Struct, frozen=True, omit_defaults=True):
    pod: str
    device: str
    last_at: _Time
    utilization: Readings = Readings()
    peak_memory: int | None = None
    memory_total: int | None = None
    quiet: Quiet | None = None
    # Its utilisation could not be read in the last sample.
    is_unread: bool = False


class GroupUse(Struct, frozen=True, omit_defaults=True):
    """The pods of one pod set. Each figure is for one pod."""

    name: str
    # How many there were in the last sample.
    pods: int = 0
    samples: int = 0
    cpu: Readings = Readings()
    peak_memory: int | None = None
    cpu_request: float | None = None
    memory_request: int | None = None


class Efficiency(Struct, frozen=True, omit_defaults=True):
    samples: int = 0
    first_at: _Time | None = None
    last_at: _Time | None = None
    # The time that the samples cover, which leaves out any break in them.
    seconds: float = 0.0
    held_gpu_seconds: float = 0.0
    measured_gpu_seconds: float = 0.0
    # A GPU at 90% for ten seconds has computed for nine.
    computed_gpu_seconds: float = 0.0
    # These two are as of the last sample.
    held_gpus: int = 0
    reserved_gpus: float | None = None
    # It has one reading for each GPU in each sample.
    utilization: Readings = Readings()
    # It is set while every GPU that the job holds is measured, and at 0.
    quiet: Quiet | None = None
    computed_at: _Time | None = None
    gpus: tuple[GpuUse, ...] = ()
    groups: tuple[GroupUse, ...] = ()

    @property
    def wasted_gpu_seconds(self) -> float | None:
        if not self.utilization.count:
            return None
        return max(0.0, self.measured_gpu_seconds - self.computed_gpu_seconds)

    @property
    def current_gpus(self) -> list[GpuUse]:
        return [gpu for gpu in self.gpus if gpu.last_at == self.last_at]

    def plus(self, sample: Sample) -> "Efficiency":
        """Return the summary with that sample, which is ignored unless it is the latest."""
        if self.last_at and sample.at <= self.last_at:
            return self
        previous = self.last_at if self.last_at and self.last_at >= sample.follows_from else None
        seconds = (sample.at - previous).total_seconds() if previous else 0.0
        readings = [gpu.utilization for pod in sample.pods for gpu in pod.gpus]
        known = [reading for reading in readings if reading is not None]
        is_quiet = len(known) >= max(1, sample.held_gpus, len(readings)) and not any(known)
        return Efficiency(
            samples=self.samples + 1,
            first_at=self.first_at or sample.at,
            last_at=sample.at,
            seconds=self.seconds + seconds,
            held_gpu_seconds=self.held_gpu_seconds + seconds * max(sample.held_gpus, len(known)),
            measured_gpu_seconds=self.measured_gpu_seconds + seconds * len(known),
            computed_gpu_seconds=self.computed_gpu_seconds + seconds * sum(known) / 100,
            held_gpus=sample.held_gpus,
            reserved_gpus=sample.reserved_gpus,
            utilization=self.utilization.plus(known),
            quiet=_longer(self.quiet if previous else None, sample.at) if is_quiet else None,
            computed_at=sample.at if sample.computes else self.computed_at,
            gpus=_gpus_with(self.gpus, sample, previous),
            groups=_groups_with(self.groups, sample.pods),
        )


def _gpus_with(
    gpus: Sequence[GpuUse], sample: Sample, previous: datetime | None
) -> tuple[GpuUse, ...]:
    """Those of the sample come first, and so those of pods long gone are the first to go."""
    earlier = {(gpu.pod, gpu.device): gpu for gpu in gpus}
    current = []
    for pod in sorted(sample.pods, key=lambda pod: pod.name):
        for reading in pod.gpus:
            key = pod.name, reading.device
            gpu = earlier.pop(key, GpuUse(*key, sample.at))
            unbroken = gpu.quiet if gpu.last_at == previous else None
            current.append(
                replace(
                    gpu,
                    last_at=sample.at,
                    utilization=gpu.utilization.plus([reading.utilization]),
                    peak_memory=_largest(gpu.peak_memory, reading.memory),
                    memory_total=reading.memory_total or gpu.memory_total,
                    quiet=_longer(unbroken, sample.at) if reading.utilization == 0 else None,
                    is_unread=reading.utilization is None,
                )
            )
    return (*current, *earlier.values())[:MOST_GPUS]


def _groups_with(groups: Sequence[GroupUse], pods: Sequence[PodSample]) -> tuple[GroupUse, ...]:
    earlier = {group.name: group for group in groups}
    current = []
    for name in sorted({pod.group for pod in pods}):
        members = [pod for pod in pods if pod.group == name]
        group = earlier.pop(name, GroupUse(name))
        is_measured = any(pod.memory is not None for pod in members)
        current.append(
            GroupUse(
                name,
                pods=len(members),
                samples=group.samples + is_measured,
                cpu=group.cpu.plus(pod.cpu for pod in members),
                peak_memory=_largest(group.peak_memory, *(pod.memory for pod in members)),
                cpu_request=_largest(*(pod.cpu_request for pod in members)),
                memory_request=_largest(*(pod.memory_request for pod in members)),
            )
        )
    gone = (replace(group, pods=0) for group in earlier.values())
    return (*current, *gone)[:MOST_GROUPS]


def _longer(quiet: Quiet | None, at: datetime) -> Quiet:
    return Quiet(quiet.since, quiet.samples + 1) if quiet else Quiet(at)


def _largest(*values: Number | None) -> Number | None:
    return max((value for value in values if value is not None), default=None)
