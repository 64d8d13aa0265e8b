"""The board follows the cluster on a thread, and keeps the latest view of it for the pages."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.sources.followed import FollowedSource, for_another_thread
from kubectl_raykueue.sources.source import Access
from kubectl_raykueue.web.later import Later
from raykueue.diagnosis.admitted.ray_use import unanswered_in_words
from raykueue.diagnosis.diagnoser import Diagnosis
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import uid_of
from raykueue.kueue.workloads import Identity
from raykueue.reads import diagnosis_needs, needs, other_kinds
from raykueue.reads.needs import Need
from raykueue.state.cluster_state import ClusterState
from raykueue.state.gpu_names import gpu_names
from raykueue.state.listings import Listing, Read
from raykueue.state.other_work import all_work, without_wrapped
from raykueue.state.sight import absent_products, pod_sets_behind, unseen_by
from raykueue.state.work import Work
from raykueue.watch.follower import Follower

_RETRY_SECONDS = 3
_OF_A_FORECAST = (
    resources.WORKLOADS,
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
    resources.COHORTS,
    resources.FLAVORS,
)


class View(NamedTuple):
    # It goes up with each new state.
    number: int
    # It goes up only when work or quota has changed, which is what a forecast rests on.
    changes: int
    state: ClusterState
    # As `status --all-kinds --ray` has them, but with no expected starts.
    rows: Mapping[Identity, Diagnosis]
    gpu_names: frozenset[str]
    notices: list[str]


def listed_work(state: ClusterState, scope: str | None) -> list[Work]:
    return without_wrapped(all_work(state, scope))


class Board:
    def __init__(self, options: ClusterOptions, stuck_after: timedelta) -> None:
        self.options = options
        self.stuck_after = stuck_after
        self.source = options.source() if options.snapshot else FollowedSource(options.connection)
        self.scope = options.connection.namespace
        if not (self.scope or self.source.allows(Access("list", resources.WORKLOADS))):
            self.scope = None if options.snapshot else self.source.namespace
        self.later = Later()
        self.view: View | None = None
        self.has_tried = threading.Event()
        self._failure = ""
        self._quota: list[Listing] = []

    @property
    def fault(self) -> str:
        """Why the view is stale or missing. It is empty while changes arrive."""
        source = self.source
        return self._failure or (source.staleness if isinstance(source, FollowedSource) else "")

    def start(self) -> None:
        threading.Thread(target=self._keep_following, daemon=True).start()

    def _keep_following(self) -> None:
        while True:
            try:
                self._follow()
                return
            except RaykueueError as error:
                self._failure = str(error)
            except Exception as error:
                failure = f"raykueue failed, and its terminal has the details: {error!r}"
                if failure != self._failure:
                    logging.exception("raykueue failed")
                self._failure = failure
            self.has_tried.set()
            time.sleep(_RETRY_SECONDS)

    def _follow(self) -> None:
        follower = Follower(self.scope, self.stuck_after, work_in=listed_work)
        rows: dict[str, Diagnosis] = {}
        for state in self.source.states(self._needs):
            notices = list[str]()
            for diagnoser, changes, _ in map(follower.review, follower.parts(state)):
                for before, after in changes:
                    if before:
                        rows.pop(uid_of(before.work.obj), None)
                    if after:
                        rows[uid_of(after.work.obj)] = after
                notices += diagnoser.notices
            self.view = self._view_of(state, list(rows.values()), notices)
            self._failure = ""
            self.has_tried.set()

    def _view_of(self, state: ClusterState, rows: list[Diagnosis], own: list[str]) -> View:
        rows.sort(key=lambda row: (row.work.namespace, row.work.name, row.work.kind))
        silent = (
            (row.work, row.in_ray.failure) for row in rows if row.in_ray and row.in_ray.failure
        )
        notices = [
            *unseen_by(state, pod_sets_behind(state, (row.work for row in rows))),
            *absent_products(state),
            *own,
            *unanswered_in_words(silent),
            *self.source.notices,
        ]
        quota = [each for read, each in state.listings.items() if read.resource in _OF_A_FORECAST]
        has_changed, self._quota = quota != self._quota, quota
        return View(
            self.view.number + 1 if self.view else 0,
            self.view.changes + has_changed if self.view else 0,
            for_another_thread(state),
            {row.work.identity: row for row in rows},
            gpu_names(state).counted,
            list(dict.fromkeys(notices)),
        )

    def _needs(self, state: ClusterState) -> Iterator[Need]:
        scope = self.scope
        yield from other_kinds.objects(state, scope)
        yield from diagnosis_needs.work_ahead(state, scope)
        yield from diagnosis_needs.followed(state, scope)
        yield from diagnosis_needs.reports(state, scope)
        yield from diagnosis_needs.inside_ray(state, scope)
        yield from (*needs.occupied_nodes(state), Read(resources.TOPOLOGIES, quiet=True))
