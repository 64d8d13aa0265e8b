"""This module has the settings that rules run under, the same in the webhook and in the plugin."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from raykueue.errors import RaykueueError
from raykueue.k8s.quantities import NANO, BadQuantity, parse_nanos
from raykueue.ray import proxy
from raykueue.text import did_you_mean

MODES = ("enforce", "warn", "off")
DEFAULT = "default"
DEFAULT_MODES = {
    "default-queue": "enforce",
    "fair-sharing-weight": "enforce",
    "legacy-labels": "enforce",
    "cohort-structure": "enforce",
    "kuberay-spec": "enforce",
    "dashboard-auth": "off",
    "queue-policy": "enforce",
    "time-limit": "enforce",
    "priority-class": "enforce",
    "true-owner": "enforce",
    "keeps-workload": "enforce",
    "submitted-by": "enforce",
    "never-starts": "enforce",
}


class RuleSettings(Struct, frozen=True):
    modes: Mapping[str, str] = field(default_factory=DEFAULT_MODES.copy)
    default_weight_nanos: int = NANO
    proxy_image: str = proxy.DEFAULT_IMAGE


def parse_modes(settings: Iterable[str]) -> dict[str, str]:
    """Read settings of the form `RULE=MODE`, or several of those with commas between.

    `default=MODE` stands for each rule that is not named. It leaves a rule that ships as `off`
    alone, as that needs more than the webhook.
    """
    modes = {}
    known = [*DEFAULT_MODES, DEFAULT]
    for setting in ",".join(settings).replace(",", " ").split():
        rule, _, mode = setting.partition("=")
        if rule not in known:
            hint = did_you_mean(rule, known) or f"; the rules are {', '.join(DEFAULT_MODES)}"
            raise RaykueueError(f'there is no rule "{rule}"{hint}')
        if mode not in MODES:
            raise RaykueueError(f'the mode of {rule} must be enforce, warn or off, not "{mode}"')
        modes[rule] = mode
    if default := modes.pop(DEFAULT, None):
        return {rule: default for rule, mode in DEFAULT_MODES.items() if mode != "off"} | modes
    return modes


def weight_problem(value: object) -> str | None:
    try:
        nanos = parse_nanos(value)
    except BadQuantity:
        return f'{value!r:.40} is not a weight; use a quantity such as 2 or "0.5"'
    if nanos < 0:
        return f"a weight cannot be negative, and this is {value}"
    if nanos == 1:
        return f"a weight must be 0 or above 1e-9, and this is {value}"
    return None


def parse_weight(value: str) -> int:
    if problem := weight_problem(value):
        raise RaykueueError(problem)
    return parse_nanos(value)
