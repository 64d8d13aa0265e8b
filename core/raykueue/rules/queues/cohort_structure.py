"""A rule that refuses cycles of Cohorts, and warns of mistakes that Kueue takes silently."""

from collections.abc import Iterator

from raykueue.k8s.objects import dig, name_of
from raykueue.kueue.cohorts import cycle_above, cycle_path, parent_of, parent_path
from raykueue.rules.review import Audit, Finding, Review, Rule, advice
from raykueue.text import nearest

_SELECTOR_PATH = ("spec", "namespaceSelector")
_TYPO_LIKENESS = 0.75


def validate(review: Review) -> Iterator[Finding]:
    obj, old = review.obj, review.old
    parent = parent_of(obj)
    if parent and parent != parent_of(old or {}):
        findings = _parent_findings(review, parent)
        # A ClusterQueue cannot close a cycle, so it has only warnings to lose.
        yield from findings if review.kind == "Cohort" else advice(findings)
    had_selector = old is None or dig(old, *_SELECTOR_PATH) is not None
    if review.kind == "ClusterQueue" and had_selector and dig(obj, *_SELECTOR_PATH) is None:
        message = "without one, this ClusterQueue admits nobody; {} selects every namespace"
        yield Finding("warning", _SELECTOR_PATH, message)


def _parent_findings(review: Review, parent: str) -> Iterator[Finding]:
    name = name_of(review.obj)
    path = parent_path(review.obj)
    itself = {name: parent} if review.kind == "Cohort" else {}
    parents = {} if itself and name == parent else review.facts.cohort_parents()
    cycle = cycle_above(name if itself else parent, {**parents, **itself})
    if itself and name in cycle:
        message = (
            f"this closes the cycle {cycle_path(cycle)}, under which Kueue schedules nothing; "
            "choose a parent outside it"
        )
        yield Finding("error", path, message)
    elif cycle:
        yield Finding(
            "warning", path, f"Kueue schedules nothing under the cycle {cycle_path(cycle)}"
        )
    elif parent not in parents and (
        meant := nearest(parent, parents.keys() - itself, _TYPO_LIKENESS)
    ):
        message = f'no Cohort "{parent}", so this starts a separate tree; did you mean "{meant}"?'
        yield Finding("warning", path, message)


RULE = Rule(
    "cohort-structure", ("Cohort", "ClusterQueue"), validate, doctor_lists=Audit.WARNINGS_TOO
)
