{{- $everyone := list (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated") -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "raykueue.metadata" (list . "raykueue-settings-reader") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [raykueue-settings]
    verbs: [get]
---
{{ include "raykueue.binding" (list . "Role" "raykueue-settings-reader" $everyone) }}
---
# The configuration says which namespace holds the settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-settings-reader") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [0-raykueue]
    verbs: [get]
---
{{ include "raykueue.binding" (list . "ClusterRole" "raykueue-settings-reader" $everyone) }}
{{- if .Values.tenantRole.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-tenant") | nindent 2 }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [clusterqueues, cohorts, resourceflavors, workloadpriorityclasses, admissionchecks, topologies,
       provisioningrequestconfigs, multikueueconfigs, multikueueclusters]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Values.kueue.configMap | quote }}]
    verbs: [get]
---
{{ include "raykueue.binding" (list . "ClusterRole" "raykueue-tenant" .Values.tenantRole.subjects) }}
{{- end }}
