"""Cycles among Cohorts. Kueue stores them, and then schedules nothing beneath one."""

from collections.abc import Mapping, Sequence

_MOST_SHOWN = 20


def cycle_above(name: str, parents: Mapping[str, str]) -> list[str]:
    """The cycle that following parents from `name` runs into, if any, in that order."""
    seen: dict[str, int] = {}
    while name and name not in seen:
        seen[name] = len(seen)
        name = parents.get(name, "")
    return list(seen)[seen[name] :] if name else []


def cycle_path(cycle: Sequence[str]) -> str:
    shown = list(cycle[:_MOST_SHOWN])
    if len(cycle) > _MOST_SHOWN:
        shown.append(f"({len(cycle) - _MOST_SHOWN} more)")
    return " -> ".join([*shown, cycle[0]])
