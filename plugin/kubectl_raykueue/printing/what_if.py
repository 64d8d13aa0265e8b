"""This module gives the answer of `cohorts -f`, as data and as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_raykueue.printing.cohorts import figures_of, node_item, percent, share_text
from kubectl_raykueue.printing.simulation import moves_data, print_moves
from kubectl_raykueue.printing.terminal import Styled, say, say_wrapped
from raykueue.k8s.objects import Obj
from raykueue.k8s.quantities import format_amount, readable_amount, readable_nanos
from raykueue.scheduler.cache.quota_tree import ResourceNode
from raykueue.views.cohort_trees import CohortTrees, QuotaFilter
from raykueue.views.what_if import Excess, FitChange, TrialOutcome

_WORDS = {
    "nominal": "own",
    "available": "free",
    "borrowingLimit": "may borrow",
    "lendingLimit": "may lend",
}
_HEADINGS = {
    "now": "Would then fit if alone, but other work goes first",
    "wait": "Would then wait",
    "never": "Could then never start",
}

# What is known of a node, by topic and then by name.
_Description = dict[str, dict[str, str]]


class WhatIf(NamedTuple):
    before: CohortTrees
    after: CohortTrees
    nodes: Sequence[ResourceNode]
    only: QuotaFilter
    outcome: TrialOutcome
    # None where queued work could not be read.
    fits: Sequence[FitChange] | None
    excesses: Sequence[Excess]

    def changed(self) -> Iterator[tuple[ResourceNode | None, ResourceNode]]:
        snapshot = self.before.snapshot
        for node in self.nodes:
            old = (snapshot.cohorts if node.kind == "Cohort" else snapshot.queues).get(node.name)
            if _described(self.before, old, self.only) != _described(self.after, node, self.only):
                yield old, node


def what_if_data(answer: WhatIf) -> Obj:
    return {
        **moves_data(answer.outcome),
        "changes": [
            {
                "kind": new.kind,
                "name": new.name,
                "before": old and node_item(answer.before, old, answer.only),
                "after": node_item(answer.after, new, answer.only),
            }
            for old, new in answer.changed()
        ],
        "fits": answer.fits
        and [
            {
                "kind": work.kind,
                "namespace": work.namespace,
                "name": work.name,
                "before": was,
                "after": will,
            }
            for work, was, will in answer.fits
        ],
        "overLimit": [
            {
                "kind": node.kind,
                "name": node.name,
                "flavor": key.flavor,
                "resource": key.resource,
                "used": format_amount(key.resource, node.usage[key]),
                "limit": format_amount(key.resource, limit),
            }
            for node, key, limit in answer.excesses
        ],
    }


def print_what_if(answer: WhatIf) -> None:
    print_moves(answer.outcome)
    started = {change.job for change in answer.outcome.started}
    fits = [change for change in answer.fits or () if change.work.identity not in started]
    for when, heading in _HEADINGS.items():
        if works := [change.work for change in fits if change.after == when]:
            say(Styled(f"{heading}:", "bold"))
            for work in works:
                say(f"  {work.identity}")
    say()
    changed = list(answer.changed())
    for old, new in changed:
        say(Styled(f"{new.kind} {new.name}", "bold"), "" if old else " (new)")
        before = _described(answer.before, old, answer.only)
        after = _described(answer.after, new, answer.only)
        for topic in after | before:
            if text := _difference(before.get(topic, {}), after.get(topic, {})):
                say_wrapped(f"  {topic}: " if topic else "  ", text, "    ")
        for remark in answer.after.remarks(new):
            if not old or remark not in answer.before.remarks(old):
                say_wrapped("  * ", f"It {remark}.")
    if not changed:
        say("No quota, weight or share would change.")
    if answer.excesses:
        say()
        say(
            Styled("Would be over their limit", "bold"),
            " (that alone evicts nothing, but Kueue admits no more):",
        )
    for node, key, limit in answer.excesses:
        used, most = (readable_amount(key.resource, amount) for amount in (node.usage[key], limit))
        what = f"{used} {key.resource} on {key.flavor}"
        say(f"  {node.kind} {node.name} uses {what}, with room for {most}")


def _described(trees: CohortTrees, node: ResourceNode | None, only: QuotaFilter) -> _Description:
    if not node:
        return {}
    parts = trees.weight_parts.get(node)
    description = {
        "": {
            "parent": node.spec.parent or "none",
            "weight": "none" if node.implicit else readable_nanos(node.spec.weight_nanos),
            "of siblings": percent(parts.of_siblings) if parts else "none",
            "overall": percent(parts.overall) if parts else "none",
            "share": share_text(trees, node) or "none",
        }
    }
    for key in filter(only.keeps, node.flavor_resources):
        description[f"{key.resource} on {key.flavor}"] = {
            _WORDS.get(name, name): "none"
            if amount is None
            else readable_amount(key.resource, amount)
            for name, amount in figures_of(trees, node, key).items()
        }
    return description


def _difference(before: dict[str, str], after: dict[str, str]) -> str:
    if not after:
        return "removed"
    if not before:
        return ", ".join(
            f"{name} {value}" for name, value in after.items() if value not in ("none", "0")
        )
    return ", ".join(
        f"{name} {before[name]} -> {value}"
        for name, value in after.items()
        if before[name] != value
    )
