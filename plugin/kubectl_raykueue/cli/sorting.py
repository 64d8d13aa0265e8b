"""`--sort-by`."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from kubectl_raykueue.printing.work import row_item
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.k8s.objects import created_at, dig
from raykueue.k8s.quantities import BadQuantity, parse_nanos
from raykueue.kueue.pod_sets import gpus
from raykueue.ray.status import ray_status
from raykueue.text import did_you_mean

SORT_KEYS: dict[str, Callable[[Diagnosis], Any]] = {
    "namespace": lambda row: row.work.namespace,
    "kind": lambda row: row.work.kind,
    "name": lambda row: row.work.name,
    "state": lambda row: row.work.state,
    "ray": lambda row: ray_status(row.work.obj),
    "queue": lambda row: row.work.queue or None,
    "clusterqueue": lambda row: row.cluster_queue,
    "position": lambda row: row.position,
    "priority": lambda row: row.work.workload and row.work.workload.priority,
    "cpu": lambda row: (row.requests or {}).get("cpu", 0),
    "memory": lambda row: (row.requests or {}).get("memory", 0),
    "gpu": lambda row: gpus(row.requests or {}),
    "age": lambda row: (created := created_at(row.work.obj)) and -created.timestamp(),
    "cause": lambda row: row.cause,
}
_STEP = re.compile(r"\[(\d+)\]|((?:\\.|[^.\[\\])+)")


def reads_any_field(text: str | None) -> bool:
    return "." in (text or "")


def sort_key(text: str) -> Callable[[Diagnosis], tuple[bool, bool, Any]]:
    """A column's name, or a path into the JSON item or the Ray object. What has none goes last."""
    name = text.strip("{}").removeprefix(".")
    value_of = SORT_KEYS.get(name.lower()) or SORT_KEYS.get(name.lower().removesuffix("s"))
    if not value_of:
        if not reads_any_field(text):
            hint = did_you_mean(name, SORT_KEYS) or f"; use {', '.join(SORT_KEYS)}, or a path"
            raise click.UsageError(f'--sort-by: there is no column "{name}"{hint}')
        path = [
            int(index) if index else key.replace("\\", "") for index, key in _STEP.findall(name)
        ]
        value_of = lambda row: _at(row, path)  # noqa: E731

    def key(row: Diagnosis) -> tuple[bool, bool, Any]:
        value = value_of(row)
        is_number = isinstance(value, int | float)
        return value is None, not is_number, value if is_number else str(value)

    return key


def _at(row: Diagnosis, path: list[Any]) -> Any:
    value = dig(row.work.obj | row_item(row), *path)
    with suppress(BadQuantity):
        return parse_nanos(value)
    return value
