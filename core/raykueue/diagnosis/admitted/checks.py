"""What the admission checks of work that has reserved quota are waiting for."""

from collections.abc import Iterator

from raykueue.causes import Cause, Verdict
from raykueue.diagnosis.explanation import Explanation, Patience
from raykueue.k8s.objects import list_at, name_of, read_condition, target_of
from raykueue.kueue.workloads import MULTIKUEUE, Workload
from raykueue.state.admission_checks import (
    Provisioning,
    controller_of_check,
    disconnected_clusters,
    parameters_of,
    provisioning_for,
)
from raykueue.state.cluster_state import ClusterState
from raykueue.text import listed, sentence

# A ProvisioningRequest's last word is the first of these that it has.
_CONDITIONS = (
    ("Failed", "True"),
    ("CapacityRevoked", "True"),
    ("BookingExpired", "True"),
    ("Provisioned", "True"),
    ("Provisioned", "False"),
    ("Accepted", "False"),
    ("Accepted", "True"),
)


def pending_checks(state: ClusterState, workload: Workload, patience: Patience) -> Explanation:
    sentences = ["It holds quota, and is not yet admitted."]
    step = "describe", *workload.target
    has_nowhere_to_go = False
    for name, result, said in workload.unready_checks:
        sentences.append(
            f"Admission check {name} is {result}{f': {sentence(said)}' if said else '.'}"
        )
        if provisioning := provisioning_for(state, workload, name):
            sentences += _of_provisioning(provisioning, said)
            step = "describe", *target_of(provisioning.request)
        elif controller_of_check(state, name) == MULTIKUEUE:
            down = disconnected_clusters(state, name)
            clusters = list_at(parameters_of(state, name), "spec", "clusters")
            has_nowhere_to_go = bool(down) and len(down) == len(clusters)
            if down:
                reasons = listed(f"{cluster} ({reason})" for cluster, reason in down.items())
                sentences.append(f"Kueue is not connected to cluster {reasons}.")
    if offered := workload.nominated_clusters:
        sentences.append(f"MultiKueue has offered it to {listed(offered)}, and none has taken it.")
    if not workload.unready_checks and any(
        given.is_delayed for given in workload.assignments.values()
    ):
        sentences.append("Its checks have passed, and Kueue has yet to find its pods their nodes.")
    found = Explanation(Cause.ADMISSION_CHECK_PENDING, " ".join(sentences), step)
    if has_nowhere_to_go:
        return found._replace(step=("get", "multikueueclusters"), other_verdict=Verdict.ASK_ADMIN)
    return patience.judge(found, workload.reserved_at)


def _of_provisioning(provisioning: Provisioning, said_already: str) -> Iterator[str]:
    request, attempt, most = provisioning
    of_most = f" of {most}" if most else ""
    lead = f"ProvisioningRequest {name_of(request)} is attempt {attempt}{of_most}"
    for kind, status in _CONDITIONS:
        if said := read_condition(request, kind, status):
            is_new = said.message and said.message not in said_already
            detail = f": {sentence(said.message)}" if is_new else "."
            reason = f" ({said.reason})" if said.reason else ""
            yield f"{lead}, and is {'' if status == 'True' else 'not '}{kind}{reason}{detail}"
            break
    else:
        yield f"{lead}, and no node autoscaler has answered it."
    if attempt == most:
        yield "If this one fails, Kueue deactivates the Workload."
