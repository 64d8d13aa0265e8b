# No image is published. Build one from the Dockerfile, and push it where your nodes can pull it.
image:
  repository: raykueue
  # Empty means the chart's appVersion.
  tag: ""
  # If set, used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# enforce, warn or off, for any rule of docs/rules.md. With no rule in enforce, everything fails open.
modes:
  # The mode of each rule that has none of its own. Empty means enforce.
  default: ""
  default-queue: ""
  fair-sharing-weight: ""
  legacy-labels: ""
  cohort-structure: ""
  # Always off where the dashboard controller is not installed.
  dashboard-auth: ""

defaultWeight: "1"

# Narrows the namespaces that the webhook sees. System namespaces, Kueue's, raykueue's own and
# those labelled raykueue.io/ignore=true are always left out.
namespaceSelector: {}

# Kinds of your own that Kueue queues, and that a queue's policy is to hold for, each as
# {group: example.com, resource: trainingruns}. Those that Kueue ships with are always covered.
customKinds: []

kueue:
  namespace: kueue-system
  configMap: kueue-manager-config

# Render the release's Namespace too, as install.yaml does.
createNamespace: false

replicas: 2
# Empty means every address, of IPv4 and IPv6.
host: ""
# The pods' port. A private GKE cluster lets its control plane reach only 443 and 10250 at first.
port: 9443
# For a control plane that cannot reach pod addresses, as on EKS with a network plugin of your own.
hostNetwork: false
# Empty means ClusterFirstWithHostNet with hostNetwork, and the cluster's default without.
dnsPolicy: ""
drainSeconds: 10
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi
extraArgs: []
# Empty means a rolling update that keeps a pod serving throughout.
strategy: {}
# Empty means a spread over nodes and zones, where that is possible.
topologySpreadConstraints: []
podDisruptionBudget:
  enabled: true
  # minAvailable, if you set it, is used in place of this.
  maxUnavailable: 1
service:
  annotations: {}
# On all three webhook configurations.
webhookAnnotations: {}

# For every object, or for every pod.
commonLabels: {}
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraEnv: []
# Laid over settings that meet the restricted Pod Security level.
podSecurityContext: {}
containerSecurityContext: {}

certManager:
  enabled: false
  # Your own issuer, in place of a self-signed CA. It has to put ca.crt in the Secret.
  issuerRef: {}

# Explains queued work in Events, gives metrics of waiting and of GPU-hours, and keeps a history.
monitor:
  enabled: false
  port: 8080
  # What ran, how it ended, and who used what. It is kept in SQLite, on a volume that outlives
  # `helm uninstall`.
  history:
    enabled: true
    # A job takes about 3 kB.
    size: 5Gi
    # Empty means the cluster's default.
    storageClass: ""
    # A PersistentVolumeClaim of your own, in place of the chart's.
    existingClaim: ""
    keepDays: 400
    # A Secret whose key `uri` is a PostgreSQL address. With it, there is no volume.
    postgresSecret: ""
  # Keeps the last 32 KiB of each job's output for 30 days. It grants the right to read pods' logs.
  keepOutput: false
  # How long work may hold quota while it starts or stops.
  stuckAfter: 30m
  # Stops work at a time limit that Kueue cannot hold, as that of an autoscaling cluster. It grants
  # the rights to patch Workloads and the status of RayJobs.
  holdTimeLimits: true
  # Asks each head what hangs or idles in Ray. It grants GET on every Service, by the API server.
  askRay: false
  askRayEvery: 1m
  # Also asks heads that have a login. It grants the rights to get any Secret and to forward any port.
  askRayBehindLogin: false
  # Deactivates the Workload of a RayCluster that idles past its queue's raykueue.io/idle-timeout.
  reclaimIdle: false
  # A cluster is idle only while each of its pods uses no more CPU than this.
  quietCpu: 300m
  # How long past the idle timeout an owner may keep a RayCluster, by raykueue.io/keep-until.
  maxIdleExtension: 24h
  # A Prometheus that has dcgm-exporter's metrics, to measure the GPUs of work that is not Ray's.
  prometheus:
    url: ""
    # For an address with a password in it: a Secret that has it under the key RAYKUEUE_PROMETHEUS.
    secretName: ""
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 1Gi

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap, for Grafana's sidecar to pick up.
grafanaDashboard:
  enabled: false
  # Empty means grafana_dashboard: "1".
  labels: {}

# Lets tenants read ClusterQueues, Cohorts, flavors and Kueue's configuration, so that `why` and
# `check` can give them figures.
tenantRole:
  enabled: false
  subjects:
    - apiGroup: rbac.authorization.k8s.io
      kind: Group
      name: system:authenticated

dashboard:
  # auto installs the controller where the cluster serves route.openshift.io/v1.
  enabled: auto
  # Empty means the image that the webhook was released with.
  proxyImage: ""
  # Where the KubeRay operator runs, as it has to reach the heads without a login. If this is empty,
  # the ClusterRoleBinding of the operator's role tells. If there is none, nobody is let in that way.
  kuberayNamespace: ""
  monitoringNamespaces:
    - openshift-monitoring
    - openshift-user-workload-monitoring
  resources:
    requests:
      cpu: 50m
      memory: 96Mi
    limits:
      memory: 512Mi
