"""The order of rows under `--sort-by`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import click

from kubectl_raykueue.printing.terminal import notify
from kubectl_raykueue.printing.work import row_item
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import created_at
from raykueue.k8s.quantities import BadQuantity, parse_nanos
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.text import did_you_mean

SORT_KEYS: dict[str, Callable[[Diagnosis], Any]] = {
    "namespace": lambda row: row.work.namespace,
    "kind": lambda row: row.work.kind,
    "name": lambda row: row.work.name,
    "state": lambda row: row.work.state,
    "ray": lambda row: row.work.status.word,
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


class SortOrder:
    """An order by a column, or by a path into the JSON item or the Ray object."""

    def __init__(self, text: str) -> None:
        self._text = text
        name = text.strip("{}").removeprefix(".").lower()
        column = SORT_KEYS.get(name) or SORT_KEYS.get(name.removesuffix("s"))
        # A path may name any field, so the objects must not be trimmed.
        self.needs_whole_objects = not column
        self._value_of = column or _value_at(text)

    def sorted(self, state: ClusterState, rows: Sequence[Diagnosis]) -> list[Diagnosis]:
        """Return the rows with numbers before texts, and those with no value last."""
        if self._value_of is SORT_KEYS["gpu"]:
            names = gpu_names(state).counted
            return sorted(rows, key=lambda row: gpus(row.requests or {}, names))
        values = list(map(self._value_of, rows))
        if rows and self.needs_whole_objects and all(value is None for value in values):
            notify([f"--sort-by: no row has a value at {self._text}, so the order is unchanged"])

        def rank(index: int) -> tuple[bool, bool, Any]:
            value = values[index]
            is_number = isinstance(value, int | float)
            return value is None, not is_number, value if is_number else str(value)

        return [rows[index] for index in sorted(range(len(rows)), key=rank)]


def _value_at(text: str) -> Callable[[Diagnosis], Any]:
    if "." not in text and "[" not in text:
        name = text.strip("{}")
        hint = did_you_mean(name, SORT_KEYS) or f"; use {', '.join(SORT_KEYS)}, or a path"
        raise click.UsageError(f'--sort-by: there is no column "{name}"{hint}')
    # Its parser takes a tenth of a second to build.
    from kubectl_raykueue.formats.jsonpath import parse_path

    try:
        path = parse_path(text)
    except RaykueueError as error:
        raise click.UsageError(f"--sort-by: {error}") from None

    def value_of(row: Diagnosis) -> Any:
        values = [match.value for match in path.find(row.work.obj | row_item(row))]
        if len(values) > 1:
            raise RaykueueError(f"--sort-by: {text} has several values in {row.work.identity}")
        value = values[0] if values else None
        with suppress(BadQuantity):
            return parse_nanos(value)
        return value

    return value_of
