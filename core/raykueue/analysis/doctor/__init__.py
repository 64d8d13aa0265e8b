"""The checks behind `doctor`."""

from collections.abc import Iterator
from datetime import timedelta

from raykueue import resources
from raykueue.analysis import reading
from raykueue.analysis.dashboards import EXPOSING
from raykueue.analysis.diagnosis import Diagnoser
from raykueue.analysis.doctor import kueue, rules, webhook, work
from raykueue.analysis.doctor.results import NEEDS_RIGHTS, Symptom
from raykueue.errors import ApiError, RaykueueError
from raykueue.installation import CONFIGURATIONS
from raykueue.objects import Obj
from raykueue.state import needs
from raykueue.state.cluster_state import ClusterState
from raykueue.state.installations import webhook_reads
from raykueue.state.listings import Read
from raykueue.state.work import joined_work


def reads(state: ClusterState) -> Iterator[Read]:
    yield from (*needs.work(None), *needs.quota(state, None), *webhook_reads(state))
    yield from (*reading.chains(state, joined_work(state, None)), needs.NODES)
    yield from (Read(each, quiet=True) for each in needs.NAMED_BY_QUEUES)
    yield from map(
        Read, (resources.RAY_CRON_JOBS, resources.NAMESPACES, *CONFIGURATIONS, *EXPOSING)
    )
    if work.must_find_operator(state):
        yield Read(resources.CLUSTER_ROLE_BINDINGS)
    yield from (
        Read(each, discovery=True) for each in (resources.LOCAL_QUEUES, resources.RAY_CLUSTERS)
    )


def examine(
    state: ClusterState, patience: timedelta, dry_run: Obj | ApiError | None
) -> Iterator[tuple[str, Symptom]]:
    """`dry_run` is the API server's answer to `webhook.probe_for`."""
    for check in (
        *kueue.CHECKS,
        *webhook.checks(dry_run),
        *rules.CHECKS,
        *work.checks(Diagnoser(state, patience)),
    ):
        try:
            symptoms = list(check.examine(state)) or [Symptom("ok", check.all_clear)]
        except RaykueueError as error:
            symptoms = [Symptom("warning", f"not checked: {error}", NEEDS_RIGHTS)]
        yield from ((check.name, each) for each in symptoms)
