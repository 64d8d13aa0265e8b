"""What a change to the queues would do, for `cohorts` and for its page."""

from collections.abc import Callable, Iterable

from kubectl_raykueue.cli import changes
from kubectl_raykueue.manifests.applying import Applied
from kubectl_raykueue.manifests.proposal import Proposal
from kubectl_raykueue.printing.what_if import WhatIf
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.state.cluster_state import ClusterState
from raykueue.state.listings import Hidden
from raykueue.views.cohort_trees import CohortTrees, QuotaFilter
from raykueue.views.what_if import FitChange, excesses, fit_changes, outcome_of

Tell = Callable[[Iterable[str]], None]


def require_trees(state: ClusterState) -> None:
    if state.is_offline:
        return
    kinds = (resources.CLUSTER_QUEUES, resources.COHORTS)
    for resource in kinds:
        # A snapshot of a cluster whose cohorts are all implicit has no Cohort in it.
        if state.hidden(resource) == Hidden.FORBIDDEN or not any(map(state.sees, kinds)):
            state.require(resource)


def what_if_of(
    state: ClusterState,
    proposal: Proposal,
    applied: Applied,
    name: str | None,
    only: QuotaFilter,
    tell: Tell,
) -> WhatIf:
    """Return the answer for the trees that have that name, or for all of them."""
    trees = CohortTrees(applied.trial.state)
    trees.check(only)
    nodes = [node for top in trees.tops(name) for node in top.walk()]
    over = [excess for excess in excesses(nodes) if only.keeps(excess.key)]
    fits = _fits(state, applied.trial.state, tell)
    outcome = outcome_of(applied.trial, {}, applied.left_out)
    outcome = outcome._replace(warnings=[*changes.removals(proposal), *outcome.warnings])
    return WhatIf(CohortTrees(state), trees, nodes, only, outcome, fits, over)


def _fits(before: ClusterState, after: ClusterState, tell: Tell) -> list[FitChange] | None:
    if before.is_offline:
        return []
    try:
        for needed in (resources.WORKLOADS, resources.LOCAL_QUEUES, resources.FLAVORS):
            before.require(needed)
        return list(fit_changes(before, after))
    except RaykueueError as error:
        tell([f"what the change does to queued work is not known: {error}"])
        return None
