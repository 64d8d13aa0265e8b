# No image is published. Build one from the Dockerfile, and push it where your nodes can pull it.
image:
  repository: raykueue
  # Empty means the chart's appVersion.
  tag: ""
  # If set, used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# enforce, warn or off. With no rule in enforce, everything fails open.
modes:
  default-queue: enforce
  fair-sharing-weight: enforce
  legacy-labels: enforce
  cohort-structure: enforce
  # Always off where the dashboard controller is not installed.
  dashboard-auth: enforce

defaultWeight: "1"

# Narrows the namespaces that the webhook sees. System namespaces, Kueue's, raykueue's own and
# those labelled raykueue.io/ignore=true are always left out.
namespaceSelector: {}

kueue:
  namespace: kueue-system
  configMap: kueue-manager-config

# Render the release's Namespace too, as install.yaml does.
createNamespace: false

replicas: 2
# Use "::" on an IPv6 cluster.
host: 0.0.0.0
drainSeconds: 10
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi
priorityClassName: ""
nodeSelector: {}
tolerations: []

certManager:
  enabled: false

serviceMonitor:
  enabled: false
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
  # Set this. If it is empty, a pod labelled as the operator gets past the proxy from any namespace.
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
