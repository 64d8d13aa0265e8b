"""The scores of the replays of several policies, and their ranks."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from raykueue.forecast.replaying.replay import Replay
from raykueue.history.spans import HOUR, curve, spans_between
from raykueue.history.waits import mean, p95
from raykueue.kueue.cohorts import CohortMember
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState

# Beside real Kueue, a replay's mean wait was off by about this much where jobs kept to a grid.
_PRECISION = 0.05
_BATCHES = 10
# Student's t for nine degrees of freedom, at 95%.
_SPREADS = 2.26


class Team(NamedTuple):
    jobs: int
    mean_wait: float
    p95_wait: float
    evictions: int
    lost_hours: float
    own_quota: float
    # Its mean use in each slice of the replay's length.
    curve: Sequence[float]


class Score(NamedTuple):
    unit: str
    teams: Mapping[str, Team]
    # Of each job, in the order of arrival. One that never ends waits until the end.
    waits: Sequence[float]
    # The jobs that were left waiting, or that a time limit stopped.
    unfinished: int
    # The share of all quota that went into runs which were not preempted.
    use: float
    length: float
    has_loop: bool
    # What the replay took, which is no part of how good the policy is.
    effort: int

    @property
    def mean_wait(self) -> float:
        return mean(self.waits)

    @property
    def p95_wait(self) -> float:
        return p95(self.waits)

    @property
    def evictions(self) -> int:
        return sum(team.evictions for team in self.teams.values())

    @property
    def lost_hours(self) -> float:
        return sum(team.lost_hours for team in self.teams.values())

    @property
    def counts(self) -> tuple[float, ...]:
        """The figures that policies are compared by. Lower is better in each."""
        waits = (team.mean_wait for team in self.teams.values())
        return self.unfinished, self.has_loop, *waits, self.evictions, self.lost_hours, -self.use

    def beats(self, other: "Score") -> bool:
        """Return whether it is better on some count, and worse on none."""
        pairs = zip(self.counts, other.counts, strict=True)
        return self.counts != other.counts and all(ours <= theirs for ours, theirs in pairs)


def score_of(state: ClusterState, replay: Replay, gpu_names: frozenset[str]) -> Score:
    def quota_of(member: CohortMember) -> float:
        sizes = Counter[str]()
        for key, quota in member.quotas.items():
            sizes[key.resource] += quota.nominal
        return gpus(sizes, gpu_names) if replay.unit == "GPU" else sizes["cpu"] / 1000

    teams, useful = {}, 0.0
    for queue in (queue for queue in replay.queues if queue.jobs and queue.name):
        use, waits = replay.use_of(queue), [job.waited for job in queue.jobs]
        hours, stored = use.hours, state.cluster_queues.get(queue.name)
        teams[queue.name] = Team(
            len(waits),
            mean(waits),
            p95(waits),
            queue.evictions,
            hours.lost,
            quota_of(stored) if stored else 0,
            curve(spans_between(use.used), (0, replay.ended_at)),
        )
        useful += hours.used - hours.lost
    offered = sum(map(quota_of, state.hierarchy.members)) * replay.ended_at / HOUR
    return Score(
        replay.unit,
        teams,
        [job.waited for job in replay.jobs],
        sum(not job.has_completed for job in replay.jobs),
        round(useful / offered, 9) if offered else 0,
        replay.ended_at,
        bool(replay.loop),
        replay.effort,
    )


def is_within_precision(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_PRECISION, abs_tol=1)


def are_too_close(one: Score, other: Score) -> bool:
    """Return False only if waits differ by more than the replay's error, all through the trace."""
    if one.unfinished != other.unfinished:
        return False
    if is_within_precision(one.mean_wait, other.mean_wait):
        return True
    gaps = [ours - theirs for ours, theirs in zip(one.waits, other.waits, strict=True)]
    if len(gaps) < 2 * _BATCHES:
        return False
    # Jobs that arrive together wait together, so each stretch of the trace counts once.
    edges = [len(gaps) * number // _BATCHES for number in range(_BATCHES + 1)]
    batches = [statistics.fmean(gaps[start:end]) for start, end in pairwise(edges)]
    error = statistics.stdev(batches) / math.sqrt(_BATCHES)
    return abs(statistics.fmean(gaps)) <= _SPREADS * error


def ranked(scores: Mapping[str, Score]) -> list[list[str]]:
    """Return the policies, the best first, in groups whose waits are too close to tell apart.

    Within a group, evictions, lost hours and use decide.
    """
    groups: list[list[str]] = []
    for name in sorted(scores, key=lambda name: (scores[name].unfinished, scores[name].mean_wait)):
        if groups and are_too_close(scores[groups[-1][0]], scores[name]):
            groups[-1].append(name)
        else:
            groups.append([name])

    def cost(name: str) -> tuple[float, ...]:
        return scores[name].evictions, scores[name].lost_hours, -round(scores[name].use, 2)

    return [sorted(group, key=cost) for group in groups]
