{{- if (.Values.monitor).enabled }}
{{- $webhook := list (dict "kind" "ServiceAccount" "name" "raykueue-webhook" "namespace" .Release.Namespace) }}
{{- $everyone := list (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated") -}}
# The webhook's replicas answer, as no namespace can be deleted while an APIService does not.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  {{- include "raykueue.clusterMetadata" (list . "v1.history.raykueue.io") | nindent 2 }}
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/raykueue-webhook
    {{- end }}
# caBundle is left out, so that an upgrade keeps it.
spec:
  group: history.raykueue.io
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: raykueue-webhook
    namespace: {{ .Release.Namespace | quote }}
    port: 443
---
# This only lets a read reach the monitor, which then asks whether its user may list Workloads there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-history-caller") | nindent 2 }}
rules:
  - apiGroups: [history.raykueue.io]
    resources:
      [workreports, efficiencies, workrecords, workrecords/log, usagereports, queuehistories, runtimes,
       tracedjobs]
    verbs: [get, list]
---
{{ include "raykueue.binding" (list . "ClusterRole" "raykueue-history-caller" $everyone) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-history-server") | nindent 2 }}
rules:
  # It says by which certificate the API server is known.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [list, watch]
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1.history.raykueue.io]
    verbs: [get, list, watch, patch]
  {{- end }}
---
{{ include "raykueue.binding" (list . "ClusterRole" "raykueue-history-server" $webhook) }}
{{- end }}
