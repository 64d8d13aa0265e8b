"""The overview: what needs someone now, and where the GPUs are."""

from collections import Counter
from datetime import timedelta
from functools import cache

from kubectl_raykueue.cli.rights import access_for
from kubectl_raykueue.web.board import listed_work, silent_heads
from kubectl_raykueue.web.later import Answer
from kubectl_raykueue.web.visit import Visit
from raykueue.diagnosis.diagnoser import Diagnoser
from raykueue.diagnosis.explanation import step_for
from raykueue.diagnosis.holdings import kept_summary
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj
from raykueue.kueue.workloads import Identity
from raykueue.reads import diagnosis_needs
from raykueue.state.cluster_state import ClusterState
from raykueue.views.attention import Concern, Trouble, concerns
from raykueue.views.cohort_trees import CohortTrees
from raykueue.views.efficiency import JobUse, job_uses
from raykueue.views.gpu_balance import Balance, gpu_balance
from raykueue.views.nodes import node_reports
from raykueue.views.queues import QueueReport, queue_reports

_CONCERNS_SHOWN = 16
_TEAMS_SHOWN = 25
_SAMPLED_EVERY = 15


def show(visit: Visit) -> Obj:
    state, rows = visit.state(), list(visit.view.rows.values())
    state.require(resources.WORKLOADS, visit.board.scope)
    nodes = visit.later("nodes", lambda: node_reports(visit.state()))
    uses = visit.later("uses", lambda: _uses(visit), _SAMPLED_EVERY)
    quota = _quota(visit)
    every = concerns(state, rows, nodes.value or [], uses.value or [])
    trouble = visit.choice("trouble", ["", *Trouble])
    chosen = [concern for concern in every if trouble in ("", concern.trouble)]
    page = visit.paged(chosen, _CONCERNS_SHOWN)
    steps = {concern.job: _step(concern, concern.job) for concern in page.items if concern.job}
    commands = visit.later(("steps", *steps.items()), lambda: _commands(visit, steps), 60)
    return quota | {
        "concerns": page,
        "troubles": Counter(concern.trouble for concern in every),
        "commands": commands.value or {},
        "states": Counter(row.work.state for row in rows),
        "nodes": nodes,
        "notices": silent_heads(rows),
        "uses": uses,
        "sees_nodes": state.sees(resources.NODES),
        "key_of": _key_of,
    }


def show_queues(visit: Visit) -> Obj:
    return _quota(visit)


def _quota(visit: Visit) -> Obj:
    """Whoever may not read ClusterQueues gets their own LocalQueues."""
    if visit.view.state.sees(resources.CLUSTER_QUEUES):
        balance = ask_for_balance(visit)
        teams = visit.paged(balance.value.teams if balance.value else [], _TEAMS_SHOWN, "teams")
        return {"balance": balance, "teams": teams, "own_queues": None}
    own = visit.later("own queues", lambda: _own_queues(visit.state(), visit.board.scope))
    return {"balance": None, "own_queues": own}


def ask_for_balance(visit: Visit) -> Answer[Balance]:
    return visit.later("balance", lambda: gpu_balance(CohortTrees(visit.state())))


def _own_queues(state: ClusterState, scope: str | None) -> list[QueueReport]:
    state.require(resources.LOCAL_QUEUES, scope)
    own = [queue for key, queue in sorted(state.local_queues.items()) if scope in (None, key[0])]
    return list(queue_reports(state, own))


def _uses(visit: Visit) -> list[JobUse]:
    """Return the monitor's figures. One look at Ray would be too short to judge by."""
    scope = visit.board.scope
    reads = [*visit.view.state.listings, diagnosis_needs.summaries(scope)]
    state = visit.source().state(lambda _: reads)
    holders = (work for work in listed_work(state, scope) if work.holds_quota)
    sampled = [work for work in holders if kept_summary(state, work)]
    return job_uses([Diagnoser(state)], sampled, timedelta(), None)


def _step(concern: Concern, job: Identity) -> tuple[str, ...]:
    target = f"{job.kind.lower()}/{job.name}", "-n", job.namespace
    if concern.use:
        return "raykueue", "efficiency", *target
    if not concern.row:
        return "describe", *target
    found = concern.row.explanation
    return step_for(concern.row.work, found.step) if found else ()


def _commands(visit: Visit, steps: dict[Identity, tuple[str, ...]]) -> dict[Identity, str | None]:
    allows = cache(visit.board.source.allows)
    return {
        job: visit.board.options.kubectl(step)
        for job, step in steps.items()
        if not (access := access_for(step)) or allows(access._replace(name=""))
    }


def _key_of(concern: Concern) -> str:
    return concern.node.host.node.name if concern.node else str(concern.job)
