"""A policy is an annotation of a ClusterQueue, or else of the nearest Cohort above it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from raykueue.k8s.durations import parse_duration
from raykueue.kueue.cohorts import CohortMember

# With this value, a queue does without what a Cohort above it has set.
NONE = "none"
SHORTEST = timedelta(minutes=1)


class Setting(NamedTuple):
    text: str
    # The kind and name of the object that has it.
    source: str

    @property
    def is_off(self) -> bool:
        return self.text.strip().lower() == NONE

    @property
    def duration(self) -> timedelta | None:
        """This is None if it is off, or cannot be read."""
        length = timedelta(seconds=parse_duration(self.text.strip()) or 0)
        return length if length >= SHORTEST else None


def setting_for(
    member: CohortMember | None, cohorts: Mapping[str, CohortMember], key: str
) -> Setting | None:
    climbed = set()
    while member:
        if key in member.policies:
            return Setting(member.policies[key], f"{member.kind} {member.name}")
        if member.parent in climbed:
            break
        climbed.add(member.parent)
        member = cohorts.get(member.parent)
    return None
