"""Every rule, in the order in which they run."""

from raykueue.rules.queues import cohort_structure, fair_sharing_weight, queue_policy
from raykueue.rules.work import (
    dashboard_auth,
    default_queue,
    keeps_workload,
    kuberay_spec,
    legacy_labels,
    never_starts,
    priority_class,
    submitted_by,
    time_limit,
    true_owner,
)

RULES = (
    default_queue.RULE,
    fair_sharing_weight.RULE,
    legacy_labels.RULE,
    cohort_structure.RULE,
    kuberay_spec.RULE,
    dashboard_auth.RULE,
    queue_policy.RULE,
    time_limit.RULE,
    priority_class.RULE,
    true_owner.RULE,
    keeps_workload.RULE,
    submitted_by.RULE,
    never_starts.RULE,
)
