"""Checks of Kueue and KubeRay themselves."""

from collections.abc import Iterator
from typing import Literal

from kubectl_raykueue.cluster import Cluster
from kubectl_raykueue.diagnosis.unqueued import kueue_is_down
from kubectl_raykueue.doctor.results import Check, NotChecked, Symptom, require_config
from raykueue import resources
from raykueue.quantity import NANO
from raykueue.resources import Resource
from raykueue.text import listed


def _presence(cluster: Cluster, product: str, resource: Resource) -> Symptom:
    versions = cluster.source.versions(resource)
    if versions is None:
        raise NotChecked(f"the snapshot has no {resource.kind}")
    if not versions:
        return Symptom(
            "error",
            f"{product} is not installed: the cluster serves no {resource.full_name}.",
            f"Install {product}.",
        )
    return Symptom("ok", f"{product} serves {resource.group} {', '.join(versions)}.")


def _kueue(cluster: Cluster) -> Iterator[Symptom]:
    down = kueue_is_down(cluster)
    yield (
        Symptom("error", down.message, down.step)
        if down
        else _presence(cluster, "Kueue", resources.LOCAL_QUEUES)
    )


def _kuberay(cluster: Cluster) -> Iterator[Symptom]:
    yield _presence(cluster, "KubeRay", resources.RAY_CLUSTERS)


def _integrations(cluster: Cluster) -> Iterator[Symptom]:
    config = require_config(cluster)
    for resource in resources.QUEUEABLE:
        if not config.integrates(resource.kind):
            message = (
                f"Kueue does not manage {resource.kind}s, so they run outside quota: "
                f"ray.io/{resource.kind.lower()} is not in its integrations.frameworks."
            )
            # Only v0.17 and later can manage a RayService.
            severity: Literal["error", "warning"] = (
                "warning" if resource == resources.RAY_SERVICES else "error"
            )
            yield Symptom(severity, message, cluster.installed.edit_kueue_config)


def _fair_sharing(cluster: Cluster) -> Iterator[Symptom]:
    config = require_config(cluster)
    cluster.require(resources.CLUSTER_QUEUES)
    # The webhook writes 1 everywhere, so only another weight shows that someone meant it.
    weighted = [node.name for node in cluster.forest.walk() if node.holder.weight_nanos != NANO]
    if weighted and not config.fair_sharing:
        message = f"Fair sharing is off, so the weights of {listed(weighted)} have no effect."
        yield Symptom("warning", message, cluster.installed.edit_kueue_config)


CHECKS = [
    Check("kueue", "", _kueue),
    Check("kuberay", "", _kuberay),
    Check("integrations", "Kueue manages RayClusters, RayJobs and RayServices.", _integrations),
    Check(
        "fair-sharing", "No weight is left without effect by fair sharing being off.", _fair_sharing
    ),
]
