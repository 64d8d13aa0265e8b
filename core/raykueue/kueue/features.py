"""What each Kueue release from 0.11 to 0.20 does, and the feature gates that change it.

Read from Kueue's source at every tag. 0.20 is as its main branch stood before that release.
"""

import re
from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct


class Release(NamedTuple):
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"v0.{self.minor}.{self.patch}"


OLDEST = Release(11, 0)
MODELLED = Release(19, 2)
# The schedulers before this one differ in ways that are not modelled.
OLDEST_EXACT = Release(14, 0)
# Where only the minor release can be told, its last patch is assumed.
LAST_PATCH = {
    minor: Release(minor, patch)
    for minor, patch in {12: 10, 14: 8, 15: 8, 16: 9, 17: 8, 18: 6, 19: 2}.items()
}


class Feature(Enum):
    """Each member has a gate's name or a few words, and the releases from which it is on by
    default.

    Kueue backports, so each minor can have a first patch. Minors after the last have it from .0.
    A release marked `=` had it by itself.
    """

    V1BETA2 = "serves v1beta2", "0.15.0"
    V1BETA1_COHORTS = "serves Cohorts as v1beta1", "0.13.0"
    CHECKS_ON_FLAVORS = "refuses onFlavors that a queue lacks", "0.16.6 0.17.1"
    RAY_SERVICE = "manages RayServices", "0.17.0"
    IGNORES_CLUSTER_SELECTOR = "lets a labelled job use an existing cluster", "0.13.7 0.14.2"
    TEN_POD_SETS = "allows 10 pod sets", "0.18.0"
    EIGHTEEN_POD_SETS = "allows 18 pod sets", "0.19.0"
    CHARGES_REDIS_CLEANUP = "charges for the Redis clean-up", "0.17.6 0.18.2"
    CHARGES_SUBMITTER_SIDECAR = "charges for the submitter sidecar", "0.17.7 0.18.3"
    CHARGES_AUTOSCALER = "charges for the autoscaler", "0.19.0"
    ELASTIC_RAY_CLUSTER = "can autoscale a RayCluster", "0.14.0"
    ELASTIC_RAY_JOB = "can autoscale a RayJob", "0.14.7 0.15.2"
    ROUNDS_SHARES_UP = "rounds shares up", "0.13.5"
    KEEPS_PREEMPTOR_FIRST = "keeps a preempting head first", "0.13.6 0.14.1"
    CHECKS_POD_SET_GROUPS = "refuses a pod set group that is no pair", "0.14.2"
    KNOWS_SLICE_LAYERS = "knows slices of several layers", "0.17.0"
    PLACES_BY_AFFINITY = "honours node affinity in a topology", "0.13.10 0.14.5"
    PLACES_BY_POD_SPEC = "places pods by their spec, not their charge", "0.15.4 0.16.1"
    MIXES_TOPOLOGY_FLAVORS = "lets a plain flavor stand beside a topology", "0.15.6 0.16.3"
    RANKS_BORROWING_BY_LEVEL = "asks who borrows at each level", "0.15.8 0.16.5"
    IGNORES_ZERO_REQUESTS = "ignores a request of 0 with no quota", "0.16.0"
    MULTIPLIES_TRANSFORMATIONS = "has multiplyBy", "0.16.0"
    PREFERENCE_AS_NAMED = "does not swap the fungibility preferences", "0.16.2"
    SKIPS_EMPTY_POD_SETS = "does not place a pod set of no pods", "0.16.6 0.17.1"
    COUNTS_NODES_BY_POD_SPEC = "counts a node's usage by pod specs", "0.17.5 0.18.1"
    SELECTS_BY_OWN_KEYS = "matches selectors on each flavor's own keys", "0.17.6 0.18.2"
    POD_LEVEL_LIMITS = "takes pod-level limits for requests", "0.17.7 0.18.3"
    REFUSES_REMOTE_AUTOSCALING = "refuses autoscaling under MultiKueue", "0.18.5 0.19.1"
    ORDERS_REQUESTS_BY_HASH = "goes through requests in a fixed order", "0.18.5 0.19.1"
    WAITS_FOR_PODS_READY = "has waitForPodsReady on", "0.19.0"
    ELASTIC_JOBS = "ElasticJobsViaWorkloadSlices", "0.18.0"
    LOCAL_QUEUE_DEFAULTING = "LocalQueueDefaulting", "0.12.0"
    PRIORITY_CLASS_DEFAULTING = "WorkloadPriorityClassDefaulting", "0.20.0"
    IDENTIFIER_ANNOTATIONS = "WorkloadIdentifierAnnotations", "0.18.0"
    SELECTOR_COVERS_LABELLED_JOBS = "ManagedJobsNamespaceSelectorAlwaysRespected", "0.15.0"
    QUOTA_CHECK_STRATEGY = "QuotaCheckStrategy", "0.19.0"
    PARTIAL_ADMISSION = "PartialAdmission", "0.11.0"
    PRIORITY_SORTING_WITHIN_COHORT = "PrioritySortingWithinCohort", "0.11.0"
    PRIORITIZES_NON_BORROWING = "FairSharingPrioritizeNonBorrowing", "0.15.5 0.16.2"
    PREEMPTS_WITHIN_NOMINAL = "FairSharingPreemptWithinNominal", "0.15.6 0.16.3"
    EQUIVALENCE_HASHING = "SchedulingEquivalenceHashing", "=0.15.6 =0.16.3 0.18.0"
    ADMISSION_FAIR_SHARING = "AdmissionFairSharing", "0.15.0"
    ADMISSION_GATES = "AdmissionGatedBy", "0.19.0"
    DISABLES_WAIT_FOR_PODS_READY = "DisableWaitForPodsReady", ""
    TOPOLOGY_AWARE_SCHEDULING = "TopologyAwareScheduling", "0.14.0"
    TAS_PROFILE_MIXED = "TASProfileMixed", "0.15.0"
    TAS_MULTI_LAYER = "TASMultiLayerTopology", "0.19.0"
    TAS_RECOMPUTES = "TASRecomputeAssignmentWithinSchedulingCycle", "0.17.6 0.18.2"
    TAS_REPLACES_NODES = "TASFailedNodeReplacement", "0.14.0"
    TAS_REPLACES_TAINTED_NODES = "TASReplaceNodeOnNodeTaints", "0.17.0"
    TAS_FAILS_FAST = "TASFailedNodeReplacementFailFast", "0.14.0"
    PRESERVES_SCAN = "FlavorFungibilityPreserveScanProgress", "0.18.5 0.19.1"
    RETENTION = "ObjectRetentionPolicies", "0.13.0"
    DRA = "KueueDRAIntegration", "0.18.0"
    DRA_ALPHA = "DynamicResourceAllocation", ""
    DRA_EXTENDED_RESOURCES = "KueueDRAIntegrationExtendedResource", "0.19.0"
    DRA_REJECTED_WHEN_OFF = "KueueDRARejectWorkloadsWhenDRADisabled", "0.18.0"

    def __init__(self, gate: str, releases: str) -> None:
        self.gate = gate
        named = {word: Release(*map(int, word.split(".")[1:])) for word in releases.split()}
        self.since = [release for word, release in named.items() if word[0] != "="]
        self.only_in = [release for word, release in named.items() if word[0] == "="]

    def is_default_in(self, release: Release) -> bool:
        if release in self.only_in:
            return True
        backported = (release >= first for first in self.since if first.minor == release.minor)
        return next(backported, bool(self.since) and release > self.since[-1])


# Gates that change what the scheduler does, and that the model has only as v0.19.2 ships them.
_UNMODELLED_GATES = {
    "ConcurrentAdmission": False,
    "ElasticJobsViaWorkloadSlicesWithTAS": False,
    "KueueDRAIntegrationConsumableCapacity": False,
    "MultiKueueOrchestratedPreemption": False,
    "PrioritizePreemptorWorkloads": False,
    "PriorityBoost": False,
    "RecomputeAssignmentUponPreemptionTargetsOverlap": False,
    "SchedulerLibraryIntegration": False,
    "SchedulerTimestampPreemptionBuffer": False,
    "TASBalancedPlacement": False,
    "TASRespectNodeAffinityPreferred": False,
    "FlavorFungibility": True,
    "HierarchicalCohorts": True,
    "ReclaimablePods": True,
    "TASHandleOverlappingFlavors": True,
}
# Gates with one of these in their name leave the choice of who starts alone.
_HARMLESS = re.compile(
    "Cach|Cleanup|DRA|Failed|Failure|Finaliz|Integration|Label|LWS|Metric|MultiKueue|Orphaned|Patch|"
    "ReplaceNode|RequeueInterval|Retention|Skip|TLS|Transformations|Unadmitted|Validat|Vectorized|"
    "Visibility|Encoding|WorkloadNames|RejectUpdates"
)


class Features(Struct, frozen=True, dict=True):
    release: Release = MODELLED
    gates: Mapping[str, bool] = {}
    # Whether the release was read from Kueue's Deployment, and not assumed.
    known: bool = False
    # This says what an assumed release rests on. It is empty where nothing told of it.
    evidence: str = ""

    def has(self, feature: Feature) -> bool:
        return feature.gate in self._on

    @cached_property
    def _on(self) -> set[str]:
        return {
            feature.gate
            for feature in Feature
            if self.gates.get(feature.gate, feature.is_default_in(self.release))
        }

    @cached_property
    def unmodelled_gates(self) -> list[str]:
        """The gates that are set and could change who starts, and any that we do not know."""
        modelled = {feature.gate for feature in Feature}
        return [
            gate
            for gate, on in self.gates.items()
            if (
                on != _UNMODELLED_GATES[gate]
                if gate in _UNMODELLED_GATES
                else not (gate in modelled or _HARMLESS.search(gate))
            )
        ]

    @property
    def charges_devices(self) -> bool:
        return self.has(Feature.DRA) or self.has(Feature.DRA_ALPHA)

    @property
    def most_pod_sets(self) -> int:
        if self.has(Feature.EIGHTEEN_POD_SETS):
            return 18
        return 10 if self.has(Feature.TEN_POD_SETS) else 8


def release_in(tag: str) -> Release | None:
    """Read an image's tag, such as `v0.19.2` or `v20260823-v0.20.0-devel-12-gff69552`."""
    found = re.search(r"(?<![\d.])0\.(\d{1,3})\.(\d{1,3})", tag)
    return Release(int(found[1]), int(found[2])) if found else None


def gates_in(arguments: str) -> dict[str, bool]:
    """Read a command line. Go takes one dash or two, and the last such flag alone counts."""
    flags = re.findall(r"(?<!\S)--?feature-gates[= ]((?:\S*, +)*\S*)", arguments)
    settings = re.findall(r"(\w+)=(\w+)", flags[-1] if flags else "")
    return {gate: value.lower() in ("true", "t", "1") for gate, value in settings}
