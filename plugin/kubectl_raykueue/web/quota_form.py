"""The form that tries a weight or a quota, whose fields become values of `--set`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_raykueue.manifests.check_results import CheckResult
from kubectl_raykueue.web.visit import BadAddress, Visit
from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.objects import describe, list_at, text_at
from raykueue.k8s.quantities import BadQuantity, parse_nanos, to_amount
from raykueue.kueue.pod_sets import gpus
from raykueue.state.cluster_state import ClusterState

LABELS = {
    "weight": "Weight",
    "nominalQuota": "Own quota",
    "borrowingLimit": "May borrow",
    "lendingLimit": "May lend",
}
_LIMITS = ("borrowingLimit", "lendingLimit")
_OF_A_QUOTA = ("nominalQuota", *_LIMITS)
_NO_LIMIT = ("no limit", "none")
_REMOVED = "null"
_SETTING = re.compile(
    r"([^:]+):(?:fairSharing|resourceGroups\[\d+]\.flavors\[(.+?)]\.resources\[(.+?)])"
    rf"\.({'|'.join(LABELS)})=(.*)",
    re.DOTALL,
)


class Change(NamedTuple):
    target: str
    # These two are empty for a weight.
    flavor: str
    resource: str
    field: str
    value: str

    @property
    def subject(self) -> str:
        of = f"{self.resource} on {self.flavor}" if self.flavor else ""
        return ", ".join(filter(None, [LABELS[self.field], of]))

    @property
    def as_typed(self) -> str:
        return _NO_LIMIT[0] if self.value == _REMOVED and self.field in _LIMITS else self.value


def changes_in(settings: Iterable[str]) -> list[Change]:
    """Return those that the form has a field for. An address can have any other."""
    matches = filter(None, map(_SETTING.fullmatch, settings))
    return [Change(*match.groups("")) for match in matches]


def in_words(setting: str) -> str:
    for change in changes_in([setting]):
        return f"{change.target.partition('/')[2]}: {change.subject} = {change.as_typed}"
    return setting


def with_the_fields(visit: Visit, settings: Sequence[str]) -> list[str]:
    """Return the settings, with one for each field that has been filled in."""
    target = visit.get("change")
    paths = {"weight": "fairSharing.weight"}
    if any(map(visit.get, ("flavor", *_OF_A_QUOTA))):
        quota = _path_of_quota(visit.state(), target, visit.get("flavor"), visit.get("of"))
        paths |= {field: f"{quota}.{field}" for field in _OF_A_QUOTA}
    by_field = {setting.partition("=")[0]: setting for setting in settings}
    for name, path in paths.items():
        if value := visit.get(name):
            is_removed = name in _LIMITS and value.lower() in _NO_LIMIT
            by_field[f"{target}:{path}"] = f"{target}:{path}={_REMOVED if is_removed else value}"
        else:
            by_field.pop(f"{target}:{path}", None)
    return list(by_field.values())


def _path_of_quota(state: ClusterState, target: str, flavor: str, resource: str) -> str:
    kind, _, name = target.partition("/")
    of_kind = resources.COHORTS if kind == "cohort" else resources.CLUSTER_QUEUES
    for index, group in enumerate(list_at(state.get(of_kind, name), "spec", "resourceGroups")):
        flavors = [text_at(each, "name") for each in list_at(group, "flavors")]
        if flavor in flavors and resource in list_at(group, "coveredResources"):
            return f"resourceGroups[{index}].flavors[{flavor}].resources[{resource}]"
    raise BadAddress(
        f"{of_kind.kind} {name} lists no {resource} on {flavor}, so it has no such quota to "
        "change; `kubectl raykueue cohorts -f` can try a file that adds it"
    )


def require_quantities(changes: Iterable[Change]) -> None:
    for change in changes:
        if change.value != _REMOVED:
            try:
                parse_nanos(change.value)
            except BadQuantity as error:
                raise RaykueueError(f"{change.subject}: {error.problem}") from None


def odd_counts(changes: Iterable[Change]) -> Iterator[str]:
    """Tell of a number of GPUs that has a fraction or a unit, which Kueue takes in silence."""
    for change in changes:
        if gpus({change.resource: 1}) and not (
            change.value.isdecimal() or change.value == _REMOVED
        ):
            count = to_amount(change.resource, parse_nanos(change.value))
            yield f"Kueue counts whole GPUs, so it takes {change.value} as {count:,}."


def require_accepted(results: Iterable[CheckResult]) -> None:
    """What the API server would refuse has no outcome, and no patch worth copying."""
    refusals = [
        f"{describe(result.document.obj)}, {LABELS[field]}: {finding.message}"
        if (field := str(finding.path[-1]) if finding.path else "") in LABELS
        else f"{describe(result.document.obj)}: {finding}"
        for result in results
        if result.is_refused
        for finding in result.findings
        if finding.severity == "error"
    ]
    if refusals:
        raise RaykueueError("; ".join(refusal.removesuffix(".") for refusal in refusals))
