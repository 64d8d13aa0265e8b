"""`doctor`: whether the installation is sound, and what bypasses or wastes quota."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from kubectl_raykueue.cli.options import ClusterOptions
from kubectl_raykueue.printing.doctor import print_findings
from kubectl_raykueue.printing.terminal import print_data
from raykueue.doctor.audit import examine
from raykueue.doctor.webhook import probe_for
from raykueue.reads import diagnosis_needs
from raykueue.reads.audit import audit_reads


@dataclass(frozen=True, kw_only=True)
class Options(ClusterOptions):
    stuck_after: timedelta


def run(options: Options) -> int:
    source = options.source()
    state = source.state(audit_reads, partial(diagnosis_needs.inside_ray, scope=None))
    probe = probe_for(state)
    answer = probe and source.dry_run(probe.resource, probe.obj)
    items = [
        {
            "check": check,
            "severity": severity,
            "message": message,
            "next": step if isinstance(step, str) else options.kubectl(step),
        }
        for check, (severity, message, step) in examine(state, options.stuck_after, answer)
    ]
    if options.output:
        print_data({"items": items}, options.output)
    else:
        print_findings(items)
    return int(any(item["severity"] == "error" for item in items))
