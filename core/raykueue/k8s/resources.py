"""The API resources that raykueue reads or writes, each with its versions in order of choice."""

from typing import NamedTuple

from raykueue.k8s.objects import Obj, group_of, kind_of


class Resource(NamedTuple):
    kind: str
    group: str
    plural: str
    versions: tuple[str, ...] = ("v1",)
    namespaced: bool = True
    # Built-in resources are always served, so they need no discovery.
    built_in: bool = False

    @property
    def full_name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def api_version(self, version: str = "") -> str:
        return f"{self.group}/{version or self.versions[0]}".removeprefix("/")

    def holds(self, obj: Obj) -> bool:
        return kind_of(obj) == self.kind and group_of(obj) == self.group


RAY_GROUP = "ray.io"
KUEUE_GROUP = "kueue.x-k8s.io"


def _ray(kind: str) -> Resource:
    return Resource(kind, RAY_GROUP, f"{kind.lower()}s", ("v1", "v1alpha1"))


def _kueue(kind: str, plural: str, *, namespaced: bool = False) -> Resource:
    return Resource(kind, KUEUE_GROUP, plural, ("v1beta2", "v1beta1", "v1alpha1"), namespaced)


def _built_in(kind: str, group: str, plural: str, *, namespaced: bool = True) -> Resource:
    return Resource(kind, group, plural, namespaced=namespaced, built_in=True)


RAY_CLUSTERS = _ray("RayCluster")
RAY_JOBS = _ray("RayJob")
RAY_SERVICES = _ray("RayService")
RAY_CRON_JOBS = _ray("RayCronJob")
QUEUEABLE = (RAY_CLUSTERS, RAY_JOBS, RAY_SERVICES)

WORKLOADS = _kueue("Workload", "workloads", namespaced=True)
LOCAL_QUEUES = _kueue("LocalQueue", "localqueues", namespaced=True)
CLUSTER_QUEUES = _kueue("ClusterQueue", "clusterqueues")
COHORTS = _kueue("Cohort", "cohorts")
FLAVORS = _kueue("ResourceFlavor", "resourceflavors")
WORKLOAD_PRIORITY_CLASSES = _kueue("WorkloadPriorityClass", "workloadpriorityclasses")
TOPOLOGIES = _kueue("Topology", "topologies")
ADMISSION_CHECKS = _kueue("AdmissionCheck", "admissionchecks")
PROVISIONING_CONFIGS = _kueue("ProvisioningRequestConfig", "provisioningrequestconfigs")
MULTIKUEUE_CONFIGS = _kueue("MultiKueueConfig", "multikueueconfigs")
MULTIKUEUE_CLUSTERS = _kueue("MultiKueueCluster", "multikueueclusters")
PROVISIONING_REQUESTS = Resource(
    "ProvisioningRequest", "autoscaling.x-k8s.io", "provisioningrequests", ("v1", "v1beta1")
)
DRA_GROUP = "resource.k8s.io"
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")
CLAIM_TEMPLATES = Resource(
    "ResourceClaimTemplate", DRA_GROUP, "resourceclaimtemplates", _DRA_VERSIONS
)
DEVICE_CLASSES = Resource(
    "DeviceClass", DRA_GROUP, "deviceclasses", _DRA_VERSIONS, namespaced=False
)
QUEUE_VISIBILITY = Resource(
    "PendingWorkload", f"visibility.{KUEUE_GROUP}", "localqueues", ("v1beta2", "v1beta1")
)
HISTORY_GROUP = "history.raykueue.io"
WORK_REPORTS = Resource("WorkReport", HISTORY_GROUP, "workreports")
WORK_RECORDS = Resource("WorkRecord", HISTORY_GROUP, "workrecords")
USAGE_REPORTS = Resource("UsageReport", HISTORY_GROUP, "usagereports")
RUN_TIMES = Resource("RunTime", HISTORY_GROUP, "runtimes")
TRACED_JOBS = Resource("TracedJob", HISTORY_GROUP, "tracedjobs")
EFFICIENCIES = Resource("Efficiency", HISTORY_GROUP, "efficiencies")
QUEUE_HISTORIES = Resource("QueueHistory", HISTORY_GROUP, "queuehistories")
HISTORY = (
    QUEUE_HISTORIES,
    WORK_REPORTS,
    EFFICIENCIES,
    WORK_RECORDS,
    USAGE_REPORTS,
    RUN_TIMES,
    TRACED_JOBS,
)
APP_WRAPPERS = Resource("AppWrapper", "workload.codeflare.dev", "appwrappers", ("v1beta2",))
JOB_SETS = Resource("JobSet", "jobset.x-k8s.io", "jobsets", ("v1alpha2",))
PYTORCH_JOBS = Resource("PyTorchJob", "kubeflow.org", "pytorchjobs")
TRAIN_JOBS = Resource("TrainJob", "trainer.kubeflow.org", "trainjobs", ("v1alpha1",))
TRAINING_RUNTIMES = Resource(
    "TrainingRuntime", TRAIN_JOBS.group, "trainingruntimes", TRAIN_JOBS.versions
)
CLUSTER_TRAINING_RUNTIMES = Resource(
    "ClusterTrainingRuntime",
    TRAIN_JOBS.group,
    "clustertrainingruntimes",
    TRAIN_JOBS.versions,
    namespaced=False,
)
LEADER_WORKER_SETS = Resource("LeaderWorkerSet", "leaderworkerset.x-k8s.io", "leaderworkersets")

NAMESPACES = _built_in("Namespace", "", "namespaces", namespaced=False)
CONFIG_MAPS = _built_in("ConfigMap", "", "configmaps")
SECRETS = _built_in("Secret", "", "secrets")
SERVICES = _built_in("Service", "", "services")
SERVICE_ACCOUNTS = _built_in("ServiceAccount", "", "serviceaccounts")
PODS = _built_in("Pod", "", "pods")
EVENTS = _built_in("Event", "", "events")
NODES = _built_in("Node", "", "nodes", namespaced=False)
JOBS = _built_in("Job", "batch", "jobs")
RESOURCE_QUOTAS = _built_in("ResourceQuota", "", "resourcequotas")
LIMIT_RANGES = _built_in("LimitRange", "", "limitranges")
DEPLOYMENTS = _built_in("Deployment", "apps", "deployments")
STATEFUL_SETS = _built_in("StatefulSet", "apps", "statefulsets")
CRON_JOBS = _built_in("CronJob", "batch", "cronjobs")
RUNTIME_CLASSES = _built_in("RuntimeClass", "node.k8s.io", "runtimeclasses", namespaced=False)
PRIORITY_CLASSES = _built_in(
    "PriorityClass", "scheduling.k8s.io", "priorityclasses", namespaced=False
)
INGRESSES = _built_in("Ingress", "networking.k8s.io", "ingresses")
NETWORK_POLICIES = _built_in("NetworkPolicy", "networking.k8s.io", "networkpolicies")
CLUSTER_ROLE_BINDINGS = _built_in(
    "ClusterRoleBinding", "rbac.authorization.k8s.io", "clusterrolebindings", namespaced=False
)
CRDS = _built_in(
    "CustomResourceDefinition",
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    namespaced=False,
)
API_SERVICES = _built_in("APIService", "apiregistration.k8s.io", "apiservices", namespaced=False)
ACCESS_REVIEWS = _built_in(
    "SelfSubjectAccessReview", "authorization.k8s.io", "selfsubjectaccessreviews", namespaced=False
)
MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS = (
    _built_in(kind, "admissionregistration.k8s.io", f"{kind.lower()}s", namespaced=False)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)

ROUTES = Resource("Route", "route.openshift.io", "routes")
HTTP_ROUTES = Resource("HTTPRoute", "gateway.networking.k8s.io", "httproutes", ("v1", "v1beta1"))
GATEWAYS = Resource("Gateway", "gateway.networking.k8s.io", "gateways", ("v1", "v1beta1"))

EVERY = tuple(resource for resource in list(globals().values()) if isinstance(resource, Resource))


# Each by the words that kubectl takes for it. Of two with one plural, the first counts.
BY_WORD = {
    f"{name}{suffix}": resource
    for resource in reversed(EVERY)
    for name in (resource.kind.lower(), resource.plural)
    for suffix in ("", f".{resource.group}", *(f".{v}.{resource.group}" for v in resource.versions))
}
BY_WORD |= {"cq": CLUSTER_QUEUES, "lq": LOCAL_QUEUES, "wl": WORKLOADS, "kwl": WORKLOADS}
BY_WORD |= {"po": PODS, "deploy": DEPLOYMENTS, "sts": STATEFUL_SETS, "cj": CRON_JOBS}
BY_WORD |= {"lws": LEADER_WORKER_SETS, "aw": APP_WRAPPERS}
