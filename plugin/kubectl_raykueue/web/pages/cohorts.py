"""The cohort trees, and what a change to a weight or a quota would do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson
from fastapi import Response
from fastapi.responses import RedirectResponse

from kubectl_raykueue.cli import changes
from kubectl_raykueue.cli.options import ManifestOptions
from kubectl_raykueue.cli.settings import only_combination, patches_for
from kubectl_raykueue.cli.what_if import require_trees, what_if_of
from kubectl_raykueue.manifests.applying import apply
from kubectl_raykueue.printing.cohorts import figures_of, share_cells
from kubectl_raykueue.printing.what_if import what_if_data
from kubectl_raykueue.web import quota_form
from kubectl_raykueue.web.visit import BadAddress, Visit
from raykueue.diagnosis.preemption import REASONS
from raykueue.k8s import resources
from raykueue.k8s.objects import Obj, describe, target_of
from raykueue.kueue.pod_sets import gpus
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.state.gpu_names import gpu_names
from raykueue.text import listed, shown
from raykueue.views.cohort_trees import CohortTrees, QuotaFilter
from raykueue.views.gpu_balance import offered_by

_LINES_SHOWN = 100
# A watch keeps only some of their fields, and a change is checked against the whole object.
_EDITED = (resources.CLUSTER_QUEUES, resources.COHORTS, resources.LOCAL_QUEUES)
_TRIAL_EVERY = 5


class Use(NamedTuple):
    figures: dict[str, int | None]
    offered: int
    # Its own spec lists it, and so has fields for it that can be changed.
    is_own: bool


class Line(NamedTuple):
    kind: str
    name: str
    # For each level above it, whether that level's branch goes on below this line.
    branches: tuple[bool, ...]
    shares: dict[str, str]
    # Of the chosen resource, by flavor.
    uses: dict[str, Use]
    pending: int
    remarks: list[str]

    @property
    def own_flavors(self) -> list[str]:
        return [flavor for flavor, use in self.uses.items() if use.is_own]


class Trees(NamedTuple):
    resources: list[str]
    resource: str
    lines: list[Line]
    fair_sharing: bool | None

    @property
    def largest(self) -> int:
        every = (use.figures for line in self.lines for use in line.uses.values())
        return max((each[name] or 0 for each in every for name in ("used", "subtree")), default=0)


class Trial(NamedTuple):
    # The JSON of `cohorts --set`.
    data: Obj
    trees: Trees
    commands: list[str]
    warnings: list[str]
    notices: list[str]


def show(visit: Visit) -> Obj | Response:
    require_trees(visit.view.state)
    settings, chosen = tuple(visit.query.getlist("set")), visit.get("of")
    if visit.get("try"):
        # The address keeps the form's fields as values of `--set`.
        tried = quota_form.with_the_fields(visit, settings)
        dropped = dict.fromkeys(("try", *quota_form.LABELS))
        return RedirectResponse(visit.link(set=tried, **dropped), 303)
    today = visit.later(("trees", chosen), lambda: _trees(CohortTrees(visit.state()), chosen))
    trial = None
    if settings:
        question = "trial", settings, chosen
        trial = visit.later(question, lambda: _trial(visit, settings, chosen), _TRIAL_EVERY)
    trees = trial.value.trees if trial and trial.value else today.value
    return {
        "today": today,
        "before": {line[:2]: line for line in today.value.lines} if today.value else {},
        "trees": trees,
        "lines": visit.paged(trees.lines if trees else [], _LINES_SHOWN),
        "editing": _edited(trees.lines, visit.get("change")) if trees and trees.lines else None,
        "in_words": quota_form.in_words,
        "labels": quota_form.LABELS,
        "typed": {change[:4]: change.as_typed for change in quota_form.changes_in(settings)},
        "reasons": REASONS,
        "settings": settings,
        "trial": trial,
    }


def _edited(lines: Sequence[Line], target: str) -> Line:
    """Return the line that the form is for, which is at first a queue with the chosen quota."""
    kind, _, name = target.partition("/")
    wanted = "Cohort" if kind == "cohort" else "ClusterQueue", name
    return max(lines, key=lambda line: ((line.kind, line.name) == wanted, bool(line.own_flavors)))


def _trees(trees: CohortTrees, chosen: str) -> Trees:
    roots, counted = trees.snapshot.roots, gpu_names(trees.snapshot.state).counted
    names = sorted(
        {key.resource for root in roots for key in root.flavor_resources},
        key=lambda name: (not gpus({name: 1}, counted), "/" not in name, name),
    )
    if chosen and chosen not in names:
        raise BadAddress(f"no queue has quota for {shown(chosen)}; there is {listed(names)}")
    resource = chosen or next(iter(names), "")
    in_order = sorted(roots, key=lambda root: not root.children)
    lines = [line for root in in_order for line in _lines(trees, root, resource)]
    return Trees(names, resource, lines, trees.fair_sharing)


def _lines(trees: CohortTrees, root: ResourceNode, resource: str) -> Iterator[Line]:
    stack: list[tuple[ResourceNode, tuple[bool, ...]]] = [(root, ())]
    while stack:
        node, branches = stack.pop()
        uses = {
            key.flavor: Use(
                figures_of(trees, node, key), offered_by(node, key), key in node.spec.quotas
            )
            for key in sorted(node.flavor_resources)
            if key.resource == resource
        }
        shares, remarks = share_cells(trees, node), list(trees.remarks(node))
        yield Line(node.kind, node.name, branches, shares, uses, trees.pending[node], remarks)
        last = node.children[-1] if node.children else None
        stack += ((child, (*branches, child is not last)) for child in reversed(node.children))


def _trial(visit: Visit, flags: Sequence[str], chosen: str) -> Trial:
    typed = quota_form.changes_in(flags)
    quota_form.require_quantities(typed)
    given, settings = visit.board.options, only_combination(flags)
    options = ManifestOptions(
        connection=given.connection,
        snapshot=given.snapshot,
        files=(),
        recursive=False,
        mode=(),
        default_weight=None,
        offline=False,
        kueue_version=None,
        feature_gates=None,
    )
    source = visit.source(afresh=_EDITED)
    state = source.state(changes.needs_of(options, source, []))
    require_trees(state)
    proposal = changes.propose_with(settings, options, source, state, [])
    applied = apply(proposal)
    quota_form.require_accepted(applied.results)
    notices = [*changes.findings_in(applied.results), *dict.fromkeys(proposal.notices)]
    answer = what_if_of(state, proposal, applied, None, QuotaFilter(), notices.extend)
    commands = []
    for obj, patch in patches_for(settings, state, options.namespace(source)):
        if patch is None:
            notices.append(f"{describe(obj)} is implicit, so it has to be made, and not patched")
        elif patch:
            arguments = [
                "patch",
                *target_of(obj),
                "--type=json",
                "-p",
                orjson.dumps(patch).decode(),
            ]
            commands.append(given.kubectl(arguments) or "")
    warnings = list(quota_form.odd_counts(typed))
    return Trial(what_if_data(answer), _trees(answer.after, chosen), commands, warnings, notices)
