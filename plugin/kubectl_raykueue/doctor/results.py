"""What a check of `doctor` gives."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from kubectl_raykueue.cluster import Cluster
from raykueue.errors import RaykueueError
from raykueue.kueue.config import KueueConfig

NEEDS_RIGHTS = "Mend any error above, then run doctor against the live cluster, as an admin."


class Symptom(NamedTuple):
    severity: Literal["error", "warning", "ok"]
    message: str
    # Arguments for kubectl, or advice in words.
    step: tuple[str, ...] | str = ()


class NotChecked(RaykueueError):
    pass


class Check(NamedTuple):
    name: str
    # What to say when it finds nothing.
    all_clear: str
    examine: Callable[[Cluster], Iterable[Symptom]]


def require_config(cluster: Cluster) -> KueueConfig:
    if not cluster.kueue_config:
        reason = cluster.installed.kueue_config_maps.hidden or "not found, or not valid"
        raise NotChecked(f"Kueue's ConfigMap could not be read ({reason})")
    return cluster.kueue_config
