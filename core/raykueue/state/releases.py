"""Kueue's release, told from what else a cluster shows where its image does not."""

import re

from raykueue.k8s.objects import Obj, dig, int_at, label, list_at, map_at
from raykueue.k8s.resources import COHORTS, CRDS, DEPLOYMENTS, LOCAL_QUEUES, WORKLOADS
from raykueue.kueue.features import LAST_PATCH, MODELLED, Release, release_in
from raykueue.state.listings import Listings

VERSION_LABEL = "app.kubernetes.io/version"
# OpenShift's operator framework puts it on the Deployment of Red Hat's operator.
OPERATOR_LABEL = "olm.owner"
_KUEUE_OF_OPERATOR = {"1.3": 16, "1.4": 18}


def assumed_release(read: Listings) -> tuple[Release, str]:
    """Return the release, and words for the evidence, which are empty if there is none."""
    if release := release_by_crd(read.get(CRDS, WORKLOADS.full_name)):
        return release, "its CRDs"
    for deployment in read.objects(DEPLOYMENTS).values():
        operator = re.match(r"kueue-operator\.v(\d+\.\d+)", label(deployment, OPERATOR_LABEL))
        if operator and operator[1] in _KUEUE_OF_OPERATOR:
            return LAST_PATCH[_KUEUE_OF_OPERATOR[operator[1]]], "the version of Red Hat's operator"
    if read.versions(COHORTS) == ("v1alpha1",):
        return LAST_PATCH[12], "the API versions that it serves"
    if read.versions(LOCAL_QUEUES) == ("v1beta1",):
        return LAST_PATCH[14], "the API versions that it serves"
    return MODELLED, ""


def release_by_crd(workloads_crd: Obj) -> Release | None:
    labelled = release_in(label(workloads_crd, VERSION_LABEL))
    return labelled or LAST_PATCH.get(_minor_in(workloads_crd) or 0)


def _minor_in(workloads_crd: Obj) -> int | None:
    """Each release from v0.15 on has changed this CRD."""
    versions = {
        dig(version, "name"): version for version in list_at(workloads_crd, "spec", "versions")
    }
    schema = map_at(versions, "v1beta2", "schema", "openAPIV3Schema")
    fields = map_at(schema, "properties", "spec", "properties")
    if not (most_pod_sets := int_at(fields, "podSets", "maxItems")):
        return None
    if most_pod_sets > 8:
        return 18 if most_pod_sets == 10 else 19
    if "preemptionGates" in fields:
        return 17
    return 16 if dig(versions, "v1beta2", "storage") else 15
