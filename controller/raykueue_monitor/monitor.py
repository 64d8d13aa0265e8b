"""The loop: from each new state, through what it touches, to Events, metrics and the log."""

import time
import traceback
from collections import deque
from datetime import timedelta
from functools import partial

from raykueue import resources
from raykueue.analysis import reading
from raykueue.analysis.following import Follower, Review
from raykueue.analysis.reports import RENEWED_AFTER, report_of
from raykueue.errors import RaykueueError
from raykueue.kube.api import Api
from raykueue.kube.watches import Watches
from raykueue.logs import log
from raykueue.objects import Obj, uid_of
from raykueue.reads.trimming import lean
from raykueue.resources import Resource
from raykueue.state.changes import Part
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Key
from raykueue.state.work import absent_products
from raykueue_monitor.events import EventWriter
from raykueue_monitor.ledger import Ledger
from raykueue_monitor.metrics import Metrics

_RETRY_SECONDS = 1


class Monitor:
    def __init__(self, api: Api, stuck_after: timedelta, watch_seconds: int) -> None:
        # Every version of every Workload, as a state can miss one that is soon deleted.
        self._versions: deque[tuple[Key, Obj | None]] = deque()
        self._watches = Watches(api, lean, self._tell, self._note, watch_seconds)
        self._follower = Follower(None, stuck_after, is_discreet=True)
        self.metrics = Metrics(lambda: not self.fault)
        self._ledger = Ledger(self.metrics)
        self._events = EventWriter(api, lambda: not (self._fault or self._watches.fault))
        self._fault = "it has not read the cluster yet"
        self.absent: list[str] = []
        self.loops = self._run, self._events.run

    @property
    def fault(self) -> str:
        """Why its answers may be out of date, or cannot be written. Empty if all is well."""
        return self._fault or self._watches.fault or self._events.fault

    def _run(self) -> None:
        while True:
            try:
                self._events.recall()
                for state in self._watches.states([partial(reading.followed, scope=None)]):
                    self._take(state)
            except RaykueueError as error:
                if str(error) != self._fault:
                    log("cannot go on", "error", error=error)
                self._fault = str(error)
            time.sleep(_RETRY_SECONDS)

    def _take(self, state: ClusterState) -> None:
        while self._versions:
            self._ledger.enter(state, *self._versions.popleft())
        # An answer from a part of the facts would reach tenants as if it were whole.
        for read in (read for read, each in state.listings.items() if each.hidden):
            which = "/".join(filter(None, [read.namespace, read.name]))
            raise RaykueueError(f"it may not read {read.resource.full_name} {which}".strip())
        for part in self._follower.parts(state):
            try:
                self._publish(part, self._follower.review(part))
            except Exception as error:  # One cohort's oddity must not cost the others.
                self.metrics.count_failure()
                stack = traceback.format_tb(error.__traceback__)
                log(
                    "cannot diagnose",
                    "error",
                    error=repr(error),
                    trees=sorted(part.trees),
                    stack=stack,
                )
        self.metrics.keep_only_trees(set(map(state.tree_of, state.cluster_queues)))
        self._events.has_all()
        if self._fault:
            log("up to date")
        self._fault, self.absent = "", list(absent_products(state))

    def _publish(self, part: Part, review: Review) -> None:
        state = part.state
        for before, row in review.changes:
            ended = row and row.work.finished_at
            if not row or (ended and state.taken_at - ended > RENEWED_AFTER):
                self._events.forget(uid_of(next(filter(None, (row, before))).work.obj))
                continue
            found = row.explanation
            report = found and report_of(state, row.work, found, row.position, row.preemptor)
            self._events.want(row.work, report)
        self.metrics.take(part, review)

    def _note(self, resource: Resource, key: Key, obj: Obj | None) -> None:
        if resource == resources.WORKLOADS:
            self._versions.append((key, obj))

    def _tell(self, notice: str) -> None:
        log("connection", "warning", message=notice)
