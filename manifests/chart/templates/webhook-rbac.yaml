{{- $account := list (dict "kind" "ServiceAccount" "name" "raykueue-webhook" "namespace" .Release.Namespace) -}}
{{ include "raykueue.serviceAccount" (list . "raykueue-webhook") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-webhook") | nindent 2 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, resourceflavors]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts]
    verbs: [get, list, watch]
  # A run takes its cron job's queue, an owner that no operator wrote is looked up, and so is
  # work that is edited through v1alpha1.
  - apiGroups: [ray.io]
    resources: [raycronjobs, rayjobs, rayservices, rayclusters]
    verbs: [get]
  # Only its Workload tells whether suspended work still holds quota, and what a new pod of a
  # group has to match.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list]
  # It tells Kueue's release.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [workloads.kueue.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get]
  # Only its owner tells whether a Job or a pod is work in itself, or a part of other work.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  - {apiGroups: [kubeflow.org], resources: [mpijobs], verbs: [get]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get]}
  # Kubernetes writes the cluster's default class into each pod that names none.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # By name and not by namespace, so that raykueue can be installed before Kueue is.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Values.kueue.configMap | quote }}]
    verbs: [get, list, watch]
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [0-raykueue, zz-raykueue]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [raykueue]
    verbs: [get, list, watch, patch]
  {{- end }}
---
{{ include "raykueue.binding" (list . "ClusterRole" "raykueue-webhook" $account) }}
{{- if not .Values.certManager.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [raykueue-webhook-tls]
    verbs: [get, list, watch, create, patch, update]
---
{{ include "raykueue.binding" (list . "Role" "raykueue-webhook" $account) }}
{{- end }}
