"""The settings that rules run under, from flags or from the webhook's installation."""

from collections.abc import Iterable
from functools import cache

from raykueue.errors import RaykueueError
from raykueue.k8s import resources
from raykueue.k8s.installation import OPT_OUT_LABEL
from raykueue.k8s.objects import label
from raykueue.kueue.local_queues import LocalQueue
from raykueue.kueue.policies import QueuePolicy
from raykueue.rules.queues.fair_sharing_weight import parse_weight
from raykueue.rules.registry import RULES
from raykueue.rules.review import Rule, RuleSettings
from raykueue.rules.work import priority_class, time_limit
from raykueue.state.cluster_state import ClusterState
from raykueue.state.installations import RuleFlags
from raykueue.text import did_you_mean

MODES = ("enforce", "warn", "off")
DEFAULT = "default"
DEFAULT_MODES = {rule.name: rule.default_mode for rule in RULES}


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


@cache
def read_settings(flags: RuleFlags | None) -> RuleSettings | None:
    """Return the installed webhook's settings, or None if they are hidden or cannot be read."""
    try:
        return flags and RuleSettings(
            parse_modes([flags.mode]), parse_weight(flags.default_weight), flags.proxy_image
        )
    except RaykueueError:
        return None


def installed_mode(state: ClusterState, rule: Rule) -> str:
    return rule.mode_in(read_settings(state.webhook.flags) or RuleSettings())


def webhook_skips(state: ClusterState, namespace: str) -> bool:
    """Return True only where the webhook is known not to be called for the namespace's objects."""
    is_opted_out = label(state.get(resources.NAMESPACES, namespace), OPT_OUT_LABEL) == "true"
    configuration = state.webhook.mutating_configuration
    return bool(namespace) and (is_opted_out or not state.webhook_sees(namespace, configuration))


def policy_applied_in(state: ClusterState, queue: LocalQueue) -> QueuePolicy:
    """Return as much of a queue's policy as the webhook applies to work that is submitted to it."""
    policy = state.hierarchy.policy_of(queue.cluster_queue)
    is_skipped = webhook_skips(state, queue.namespace)
    if is_skipped or installed_mode(state, time_limit.RULE) != "enforce":
        policy = policy._replace(default_limit=None, max_limit=None)
    if is_skipped or installed_mode(state, priority_class.RULE) != "enforce":
        policy = policy._replace(priority_classes=None)
    return policy
