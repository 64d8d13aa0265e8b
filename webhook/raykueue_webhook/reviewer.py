"""The way from an admission request to an outcome, with its metrics and its log line."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from raykueue.client.api import Api
from raykueue.k8s.objects import display_name, dotted
from raykueue.k8s.resources import CRON_JOBS, KUEUE_GROUP, RAY_GROUP
from raykueue.kueue.labels import queue_of
from raykueue.kueue.local_queues import NamespaceQueues
from raykueue.logs import log
from raykueue.ray.kinds import KINDS
from raykueue.rules import engine
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Review, RuleSettings
from raykueue.rules.work import other_kinds
from raykueue_webhook import metrics
from raykueue_webhook.admission import Request
from raykueue_webhook.caches import Caches
from raykueue_webhook.facts import NeedsLiveQueues, NeedsLiveRead, WebhookFacts, live_queues
from raykueue_webhook.shared_reads import SharedReads

_GROUPS = {
    **dict.fromkeys(KINDS, RAY_GROUP),
    **dict.fromkeys(("Cohort", "ClusterQueue", "LocalQueue"), KUEUE_GROUP),
    **other_kinds.GROUPS,
    CRON_JOBS.kind: CRON_JOBS.group,
}
_LIVE_READERS = 16
# Within the five seconds that the chart has the API server wait.
_LIVE_SECONDS = 4


class CannotDecide(Exception):
    """A failure that is answered with HTTP 500, which leaves the choice to the failure policy."""


class Reviewer:
    def __init__(self, api: Api, caches: Caches, settings: RuleSettings) -> None:
        self._api = api
        self._caches = caches
        self._settings = settings
        self._threads = ThreadPoolExecutor(_LIVE_READERS, "live-read")
        self._queue_lists = SharedReads(partial(live_queues, api), self._threads)

    async def review(self, phase: str, request: Request) -> Outcome:
        kind, obj = _ruled_kind(request), request.obj
        is_write = request.operation in ("CREATE", "UPDATE") and not request.sub_resource
        if obj is None or not is_write or not kind:
            return Outcome({})
        try:
            outcome = self._run(phase, request, WebhookFacts(self._caches))
        except NeedsLiveRead as need:
            outcome = await self._run_live(phase, request, need)
        metrics.count(phase, kind, outcome, self._settings, is_dry_run=bool(request.dry_run))
        # A fault is a fault, whatever another rule would have said.
        if outcome.undecided and not outcome.errors:
            reasons = (f"{rule}: {error}" for rule, error in outcome.undecided.items())
            raise CannotDecide("; ".join(reasons))
        if outcome.findings or not all(change.is_routine for change in outcome.changes):
            _log(request, outcome)
        return outcome

    async def _run_live(self, phase: str, request: Request, need: NeedsLiveRead) -> Outcome:
        metrics.LIVE_REVIEWS.inc()
        queues: Callable[[], NamespaceQueues] = cache(
            partial(live_queues, self._api, request.namespace)
        )
        try:
            async with asyncio.timeout(_LIVE_SECONDS):
                if isinstance(need, NeedsLiveQueues):
                    queues = (await self._queue_lists.next(request.namespace)).result
                facts = WebhookFacts(self._caches, self._api, queues)
                return await asyncio.wrap_future(
                    self._threads.submit(self._run, phase, request, facts)
                )
        except TimeoutError:
            raise CannotDecide("the API server did not answer in time") from None

    def _run(self, phase: str, request: Request, facts: WebhookFacts) -> Outcome:
        kind = _ruled_kind(request)
        # The rules go by the object's own kind, which a caller may have left out or forged.
        known = {"kind": kind}
        obj = (request.obj or {}) | known
        old = (request.old or {}) | known if request.operation == "UPDATE" else None
        review = Review(
            kind,
            request.namespace,
            obj,
            old,
            facts,
            self._settings,
            request.uid,
            request.user.username,
        )
        return engine.mutate(review) if phase == "mutate" else engine.validate(review)


def _ruled_kind(request: Request) -> str:
    """Return the name by which the rules know its kind, or nothing if they do not."""
    if _GROUPS.get(request.kind.kind) == request.kind.group:
        return request.kind.kind
    # Only the chart's `customKinds` has any other kind sent here.
    is_queued = queue_of(request.obj or {}) or queue_of(request.old or {})
    return other_kinds.CUSTOM if is_queued else ""


def _log(request: Request, outcome: Outcome) -> None:
    """Log only rules and field paths. Messages can quote values, so they stay out."""
    errors = outcome.errors
    results = errors or outcome.changes or outcome.findings
    event = "changed" if outcome.changes else "warned"
    log(
        "denied" if errors else event,
        operation=request.operation,
        kind=request.kind.kind,
        namespace=request.namespace,
        name=display_name(outcome.obj),
        user=request.user.username,
        dryRun=bool(request.dry_run),
        rules=list({result.rule: None for result in results}),
        fields=[dotted(result.path) for result in results[:20] if result.path],
    )
