"""What hangs or idles inside Ray once its pods are up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

import orjson

from raykueue.causes import Cause
from raykueue.diagnosis.admitted.output import read_output
from raykueue.diagnosis.explanation import (
    DELETE,
    EDIT,
    LOGS,
    Explanation,
    Patience,
    Step,
    merge_patch,
)
from raykueue.k8s.durations import format_duration
from raykueue.k8s.objects import Obj, dotted, int_at, label, map_at, name_of, text_at
from raykueue.kueue.labels import MULTIKUEUE_ORIGIN_LABEL
from raykueue.ray.footprint import autoscales
from raykueue.ray.kinds import borrows_a_cluster
from raykueue.ray.phrases import REPLICA_DEMAND
from raykueue.ray.runtime.demands import (
    can_grow,
    has_more_than_its_spec,
    pinned_node,
    unmet_demand,
    unmet_selector,
)
from raykueue.ray.runtime.logical_resources import (
    Offer,
    amounts_in,
    offers_of,
    unmet_entrypoint,
    why_no_pod_has,
)
from raykueue.state.inside_ray import InRay
from raykueue.state.work import Work
from raykueue.text import timestamp

_DEADLOCK_AFTER = timedelta(minutes=10)


def _spec_tells_all(inside: InRay | None) -> bool:
    """Ray's word outranks the spec. Where they differ, `hang` goes by Ray's."""
    return not (inside and any(has_more_than_its_spec(*answer) for answer in inside.reports))


def entrypoint_that_waits(work: Work, inside: InRay | None) -> Explanation | None:
    if work.job_status.in_ray != "PENDING" or not _spec_tells_all(inside):
        return None
    if not (unmet := unmet_entrypoint(work.obj)):
        return None
    path, lack = unmet
    message = (
        f"Its entrypoint asks for {lack} ({dotted(path)}), so Ray never starts it. Delete it, and "
        "submit it again with a smaller request or a larger pod."
    )
    return Explanation(Cause.RAY_DEMAND_UNMET, message, DELETE)


def hang(work: Work, inside: InRay | None) -> Explanation | None:
    for cluster, report in inside.reports if inside else ():
        too_large = unmet_demand(cluster, report)
        if not (unmet := too_large or unmet_selector(cluster, report)):
            continue
        limit = ", even if the autoscaler adds all that it may" if autoscales(cluster) else ""
        message = f"{unmet}{limit}. Ray will keep it waiting for ever."
        if borrows_a_cluster(work.obj) and (
            report.live_jobs != 1 or work.job_status.in_ray != "RUNNING"
        ):
            # Ray does not say whose demand it is.
            lead = f"It shares RayCluster {name_of(cluster)}, where some job hangs."
            return Explanation(None, f"{lead} {message}", LOGS)
        if not too_large:
            advice = "Change the selector, or give a group of its pods those `labels`."
            step = DELETE if work.adapter.runs_to_an_end else EDIT
            return Explanation(Cause.RAY_DEMAND_UNMET, f"{message} {advice}", step)
        if node := pinned_node(cluster, report):
            advice = (
                f"It is pinned to the one Ray node {node}, so a smaller request would not help. "
                "That is often the head, where the driver runs. Give that pod what the bundle "
                "asks for, or run the driver on a worker that has it."
            )
            step = DELETE if work.adapter.runs_to_an_end else EDIT
            return Explanation(Cause.RAY_DEMAND_UNMET, f"{message} {advice}", step)
        if work.adapter.runs_to_an_end:
            advice = "Delete the job, and submit it again with a smaller request or larger pods."
            return Explanation(Cause.RAY_DEMAND_UNMET, f"{message} {advice}", DELETE)
        advice = "Ask Ray for less, or give the cluster pods that have enough."
        return Explanation(Cause.RAY_DEMAND_UNMET, f"{message} {advice}", EDIT)
    return None


def deadlock(work: Work, inside: InRay | None, patience: Patience) -> Explanation | None:
    """Ray cannot say what a running task waits for, so this is only ever a likeness."""
    if not (inside and patience.within(_DEADLOCK_AFTER).is_spent(inside.stalled_since)):
        return None
    if work.waiting or any(can_grow(*answer) for answer in inside.reports):
        return None
    waited = format_duration(patience.within(_DEADLOCK_AFTER).limit.total_seconds())
    message = (
        "It looks like a deadlock: a task, actor or placement group has waited in Ray for over "
        f"{waited}, no running task is newer than that, and nothing computes. That happens when "
        "actors or a placement group hold all that their own tasks need. Leave room for the "
        "tasks, or let them ask for less."
    )
    if borrows_a_cluster(work.obj):
        return Explanation(None, f"It shares its cluster with other jobs. {message}", LOGS)
    return Explanation(Cause.RAY_DEADLOCK, message, LOGS)


def idleness(work: Work, inside: InRay | None, patience: Patience) -> Explanation | None:
    if not (work.holds_quota and inside and patience.is_spent(inside.idle_since)):
        return None
    message = f"Ray has run nothing since {timestamp(inside.idle_since)}, and it holds its quota."
    if is_managed_elsewhere(work):
        message += " It is MultiKueue's copy, so give the quota back on the manager cluster."
    return Explanation(Cause.RAY_IDLE, message, give_back(work))


def is_managed_elsewhere(work: Work) -> bool:
    """MultiKueue's manager deletes a copy that is switched off, and replaces one that is gone."""
    return bool(label(work.obj, MULTIKUEUE_ORIGIN_LABEL))


def give_back(work: Work) -> Step:
    if is_managed_elsewhere(work):
        return ()
    if work.adapter.is_reclaimable and work.workload:
        return merge_patch(*work.workload.target, change='{"spec":{"active":false}}')
    return DELETE


def serve_failures(work: Work, inside: InRay | None) -> Iterator[Explanation]:
    obj = work.obj
    generation = int_at(obj, "metadata", "generation")
    is_before_an_edit = int_at(obj, "status", "observedGeneration", default=generation) < generation
    for side in ("pendingServiceStatus", "activeServiceStatus"):
        for name, application in map_at(obj, "status", side, "applicationStatuses").items():
            offers = _offers_on(work, side) if _spec_tells_all(inside) else []
            if found := _unplaceable(offers, application) or _failed(name, application):
                yield found._replace(may_pass=found.may_pass or is_before_an_edit)


def _offers_on(work: Work, side: str) -> list[Offer]:
    """During an upgrade, the service's spec is that of the pending cluster alone."""
    own, pending = (
        text_at(work.obj, "status", each, "rayClusterName")
        for each in (side, "pendingServiceStatus")
    )
    if pending in ("", own):
        return offers_of(work.obj)
    return next((offers_of(cluster) for cluster in work.clusters if name_of(cluster) == own), [])


def _unplaceable(offers: Sequence[Offer], application: Obj) -> Explanation | None:
    for name, deployment in map_at(application, "serveDeploymentStatuses").items():
        said = text_at(deployment, "message")
        for demand in _demands_in(said):
            if lack := why_no_pod_has(offers, demand):
                message = (
                    f"A replica of deployment {name} asks for {lack}. Make the replica smaller, or "
                    f"the pods larger. Serve says: {read_output(said).summary}"
                )
                return Explanation(Cause.RAY_DEMAND_UNMET, message, EDIT)
    return None


def _demands_in(message: str) -> list[dict[str, float]]:
    if match := REPLICA_DEMAND.search(message):
        with suppress(orjson.JSONDecodeError):
            wanted = orjson.loads(match[1])
            return list(map(amounts_in, wanted if isinstance(wanted, list) else [wanted]))
    return []


def _failed(name: str, application: Obj) -> Explanation | None:
    status = text_at(application, "status")
    if status not in ("DEPLOY_FAILED", "UNHEALTHY"):
        return None
    parts = application, *map_at(application, "serveDeploymentStatuses").values()
    outputs = [read_output(said) for part in parts if (said := text_at(part, "message"))]
    # The one with a traceback says what went wrong, and the others only where.
    outputs.sort(key=lambda output: not output.lines)
    sentences = [f"Serve application {name} is {status}.", *(output.summary for output in outputs)]
    return Explanation(
        Cause.SERVE_DEPLOY_FAILED,
        " ".join(sentences),
        EDIT,
        # Serve replaces a replica that fails its health check.
        may_pass=status == "UNHEALTHY",
        output=outputs[0].lines if outputs else (),
    )
