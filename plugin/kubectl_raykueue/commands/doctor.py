"""`doctor`: is the installation sound? What bypasses or wastes quota?"""

from datetime import timedelta
from types import SimpleNamespace

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.doctor import kueue, rules, webhook, work
from kubectl_raykueue.doctor.results import NEEDS_RIGHTS, Check, Symptom
from kubectl_raykueue.printing.doctor import print_findings
from kubectl_raykueue.printing.terminal import print_data
from kubectl_raykueue.session import open_cluster
from raykueue import resources
from raykueue.errors import RaykueueError
from raykueue.objects import Obj


def run(options: SimpleNamespace) -> int:
    cluster = open_cluster(options, everywhere=True)
    cluster.prefetch(*resources.QUEUEABLE, resources.WORKLOADS, resources.LOCAL_QUEUES)
    # Asked outright, so that a cluster which cannot be reached is one error and not fifteen.
    cluster.source.versions(resources.LOCAL_QUEUES)
    patience = timedelta(seconds=options.stuck_after)
    checks = [*kueue.CHECKS, *webhook.CHECKS, *rules.CHECKS, *work.checks(patience)]
    items = [item for check in checks for item in _examine(cluster, check)]
    if options.output:
        print_data({"items": items}, options.output)
    else:
        print_findings(items)
    return int(any(item["severity"] == "error" for item in items))


def _examine(cluster: Cluster, check: Check) -> list[Obj]:
    try:
        symptoms = list(check.examine(cluster)) or [Symptom("ok", check.all_clear)]
    except RaykueueError as error:
        symptoms = [Symptom("warning", f"not checked: {error}", NEEDS_RIGHTS)]
    return [
        {
            "check": check.name,
            "severity": severity,
            "message": message,
            "next": (step if isinstance(step, str) else cluster.kubectl(*step)) if step else None,
        }
        for severity, message, step in symptoms
    ]
