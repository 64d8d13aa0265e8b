{{- if include "raykueue.hasDashboards" . }}
{{- $name := "raykueue-dashboard-controller" }}
{{ include "raykueue.serviceAccount" (list . $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . $name) | nindent 2 }}
rules:
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts, secrets, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [get, list, watch, create, patch]
  # To shorten a host whose first label would pass 63 characters.
  - apiGroups: [route.openshift.io]
    resources: [routes/custom-host]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["system:auth-delegator"]
    verbs: [bind]
---
{{ include "raykueue.binding" (list . "ClusterRole" $name (list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace))) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "raykueue.metadata" (list . $name) | nindent 2 }}
spec:
  # Two at once could each make up a cookie secret.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "raykueue.podLabels" "dashboard-controller" | nindent 6 }}
  template:
    metadata: {{- include "raykueue.podMetadata" (list . "dashboard-controller" dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "raykueue.pod" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "raykueue.container" . | nindent 10 }}
          command: [raykueue-dashboard-controller]
          args:
            - --kuberay-namespace={{ .Values.dashboard.kuberayNamespace }}
            - --monitoring-namespaces={{ join "," .Values.dashboard.monitoringNamespaces }}
          resources: {{- toYaml .Values.dashboard.resources | nindent 12 }}
{{- end }}
