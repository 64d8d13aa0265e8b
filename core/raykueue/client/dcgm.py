"""The figures of NVIDIA's dcgm-exporter for each pod's GPUs, from a Prometheus."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from raykueue.client.network import in_background
from raykueue.client.prometheus import Prometheus, Reply
from raykueue.history.efficiency import GpuSample
from raykueue.ray.runtime.node_stats import from_mebibytes, percentage
from raykueue.state.listings import Key

_UTILIZATION, _USED, _FREE = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_FREE"


class Exports(NamedTuple):
    by_time: dict[datetime, dict[Key, list[GpuSample]]]
    warnings: list[str]


class _Device(NamedTuple):
    pod: Key
    number: str
    uuid: str
    # The MIG instance, if it is one.
    instance: str


def read_exports(
    prometheus: Prometheus, namespace: str | None, end: datetime, every: timedelta, samples: int = 1
) -> Exports:
    """Return that many samples up to `end`, for the pods of one namespace or of all."""
    step, last = every.total_seconds(), int(end.timestamp())
    ask = partial(prometheus.query_range, start=last - step * (samples - 1), end=last, step=step)
    asked = {
        metric: in_background(partial(ask, _query(metric, namespace)))
        for metric in (_UTILIZATION, _USED, _FREE)
    }
    replies = {metric: reply.result() for metric, reply in asked.items()}
    warnings = {warning: None for reply in replies.values() for warning in reply.warnings}
    by_time = {
        datetime.fromtimestamp(at, UTC): _by_pod(devices)
        for at, devices in _values(replies).items()
    }
    return Exports(by_time, list(warnings))


def _query(metric: str, namespace: str | None) -> str:
    if not namespace:
        return metric
    name = json.dumps(namespace)
    return f"{metric}{{exported_namespace={name}}} or {metric}{{namespace={name}}}"


def _values(replies: dict[str, Reply]) -> dict[float, dict[_Device, dict[str, float]]]:
    """Two scrape jobs give each GPU twice, and it is counted once."""
    values: dict[float, dict[_Device, dict[str, float]]] = {}
    for metric, reply in replies.items():
        for labels, samples in reply.series:
            if device := _device(labels):
                for at, value in samples:
                    values.setdefault(at, {}).setdefault(device, {})[metric] = value
    return values


def _device(labels: dict[str, str]) -> _Device | None:
    # Unless labels are honoured, `pod` and `namespace` are those of the exporter itself.
    prefix = "exported_" if "exported_pod" in labels else ""
    pod = labels.get(f"{prefix}pod", "")
    namespace = labels.get(f"{prefix}namespace") or labels.get("namespace", "")
    uuid = labels.get("UUID", "")
    index = labels.get("gpu") or uuid
    if not (pod and namespace and index):
        return None
    return _Device((namespace, pod), index[:64], uuid, labels.get("GPU_I_ID", "")[:8])


def _by_pod(devices: dict[_Device, dict[str, float]]) -> dict[Key, list[GpuSample]]:
    users = Counter(device.uuid for device in devices)
    by_pod: dict[Key, list[GpuSample]] = {}
    for device, values in sorted(devices.items()):
        # A GPU that is sliced, or that pods take turns on, has no utilisation of one pod's own.
        is_shared = device.instance or (device.uuid and users[device.uuid] > 1)
        used, free = from_mebibytes(values.get(_USED)), from_mebibytes(values.get(_FREE))
        by_pod.setdefault(device.pod, []).append(
            GpuSample(
                ".".join(filter(None, [device.number, device.instance])),
                None if is_shared else percentage(values.get(_UTILIZATION)),
                used,
                None if used is None or free is None else used + free,
            )
        )
    return by_pod
