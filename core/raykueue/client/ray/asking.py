"""Heads, asked side by side: once for a command, and over and over for a watch."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, datetime

from raykueue.client.api import Api
from raykueue.client.http import POOL_SIZE
from raykueue.client.network import in_background, within
from raykueue.client.ray.dashboard import Dashboard
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import Obj
from raykueue.ray.runtime.heads import Head
from raykueue.ray.runtime.replies import report_from
from raykueue.ray.runtime.report import REPORT, RayAnswers, RayReport, read_report
from raykueue.text import timestamp

_HEAD_SECONDS = 8
# Where only the nodes' figures are late, this is time to make a report without them.
_GRACE_SECONDS = 0.2


def seconds_for_a_head(api: Api) -> float:
    """A head gets a limit even where `--request-timeout=0` lifts that of the API server."""
    return api.client.request_timeout or _HEAD_SECONDS


def ask(api: Api, head: Head, earlier: RayReport | None = None) -> Obj:
    """Return a RayReport, which may only say why there is no answer."""
    now = datetime.now(UTC)
    seconds = seconds_for_a_head(api)
    get = Dashboard(api, head, seconds).get
    try:
        said = within(
            seconds + _GRACE_SECONDS, lambda: report_from(get, now, head.sampling, earlier)
        )
    except TimeoutError:
        said = {"failure": f"its head did not answer in {seconds:g} s"}
    except RaykueueError as error:
        said = {"failure": str(error)}
    metadata = {"name": head.cluster, "namespace": head.namespace, "uid": f"{head.cluster_uid}.ray"}
    return REPORT | {"metadata": metadata, "askedAt": timestamp(now)} | said


def ask_all(api: Api, heads: Collection[Head], reports: dict[Head, Obj]) -> None:
    """Each report goes into `reports` as it comes, so that another thread can count them.

    One that is there already is the head's last, with which the new one is compared.
    """
    left = deque(sorted(heads))

    def ask_until_done() -> None:
        while True:
            try:
                head = left.popleft()
            except IndexError:
                return
            earlier = reports.get(head)
            reports[head] = ask(api, head, read_report(earlier) if earlier else None)

    for asker in [in_background(ask_until_done) for _ in range(min(len(heads), POOL_SIZE))]:
        asker.result()


class RayPoller:
    """A silent head must not hold up a watch, so the heads are asked on a thread of their own."""

    def __init__(self, api: Api, every_seconds: float, on_change: Callable[[], None]) -> None:
        self._api = api
        self._every_seconds = every_seconds
        self._on_change = on_change
        self._heads = frozenset[Head]()
        self._reports: dict[Head, Obj] = {}
        self._answers = RayAnswers()
        self._has_new_heads = threading.Event()
        self._polling = in_background(self._poll)

    def answers(self, heads: frozenset[Head]) -> RayAnswers:
        """Return the last report of each of those heads that has been asked yet."""
        if self._polling.done():
            failed, self._polling = self._polling, in_background(self._poll)
            failed.result()
        if heads != self._heads:
            self._heads = heads
            self._has_new_heads.set()
        reports = list(filter(None, map(self._reports.get, heads)))
        if reports != self._answers.said:
            self._answers = RayAnswers(reports)
        return self._answers

    def _poll(self) -> None:
        due_at = 0.0
        while True:
            self._has_new_heads.wait(max(0, due_at - time.monotonic()))
            self._has_new_heads.clear()
            heads = self._heads
            self._reports = {
                head: report for head, report in self._reports.items() if head in heads
            }
            if time.monotonic() >= due_at:
                due_at = time.monotonic() + self._every_seconds
            else:
                heads = heads.difference(self._reports)
            if heads:
                ask_all(self._api, heads, self._reports)
                self._on_change()
