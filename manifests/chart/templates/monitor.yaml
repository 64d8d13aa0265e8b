{{- if (.Values.monitor).enabled }}
{{- $name := "raykueue-monitor" }}
{{- $monitor := .Values.monitor }}
{{- if and (or $monitor.reclaimIdle $monitor.askRayBehindLogin) (not $monitor.askRay) }}
{{- fail "monitor.reclaimIdle and monitor.askRayBehindLogin need monitor.askRay" }}
{{- end }}
{{- $holdsLimits := ne (toString $monitor.holdTimeLimits) "false" }}
{{- $port := $monitor.port | default 8080 | int -}}
{{ include "raykueue.serviceAccount" (list . $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . $name) | nindent 2 }}
rules:
  # Without holdTimeLimits and reclaimIdle, this is all that it writes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources:
      [workloads, localqueues, clusterqueues, cohorts, resourceflavors, workloadpriorityclasses,
       admissionchecks, topologies, provisioningrequestconfigs, multikueueconfigs, multikueueclusters]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates, deviceclasses]
    verbs: [list, watch]
  # It tells Kueue's release, where the image does not.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [workloads.kueue.x-k8s.io]
    verbs: [get]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, limitranges]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # Both are kinds of work. Kueue's own Deployment also gives its release and its gates,
  # and says whether it is up.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ list .Values.kueue.configMap "kueue-manager-config" | uniq | toJson }}
    verbs: [get]
  {{- if $monitor.askRay }}
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get]
  {{- end }}
  {{- if $monitor.askRayBehindLogin }}
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # A head pod's environment names the Secret that has its token.
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [get]
  {{- end }}
  {{- if or $holdsLimits $monitor.reclaimIdle }}
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, patch]
  {{- end }}
  {{- if $holdsLimits }}
  # It changes no Ray object's spec, and so cannot start a pod.
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayjobs/status]
    verbs: [patch]
  {{- end }}
---
{{ include "raykueue.binding" (list . "ClusterRole" $name (list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace))) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "raykueue.metadata" (list . $name) | nindent 2 }}
spec:
  # Two at once would count and log everything twice.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "raykueue.podLabels" "monitor" | nindent 6 }}
  template:
    metadata: {{- include "raykueue.podMetadata" (list . "monitor" dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "raykueue.pod" . | nindent 6 }}
      containers:
        - name: monitor
          {{- include "raykueue.container" . | nindent 10 }}
          command: [raykueue-monitor]
          args:
            - "--host={{ .Values.host }}"
            - --port={{ $port }}
            {{- with $monitor.stuckAfter }}
            - --stuck-after={{ . }}
            {{- end }}
            {{- if $monitor.askRay }}
            - --ask-ray
            {{- end }}
            - --ask-ray-every={{ $monitor.askRayEvery | default "1m" }}
            {{- if $holdsLimits }}
            - --hold-time-limits
            {{- end }}
            {{- if $monitor.reclaimIdle }}
            - --reclaim-idle
            - --max-idle-extension={{ $monitor.maxIdleExtension | default "24h" }}
            {{- end }}
            {{- with $monitor.quietCpu }}
            - --quiet-cpu={{ . }}
            {{- end }}
            {{- with ($monitor.prometheus).url }}
            - {{ print "--prometheus=" . | quote }}
            {{- end }}
          {{- with ($monitor.prometheus).secretName }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ $port }}
          readinessProbe:
            httpGet: {port: http, path: /readyz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: http, path: /healthz}
            timeoutSeconds: 10
            failureThreshold: 6
          {{- with $monitor.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "raykueue.metadata" (list . $name) | nindent 2 }}
    app.kubernetes.io/component: monitor
spec:
  selector: {{- include "raykueue.podLabels" "monitor" | nindent 4 }}
  # Its metrics matter most while it is not ready.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8080
      targetPort: http
{{- if .Values.serviceMonitor.enabled }}
---
{{ include "raykueue.serviceMonitor" (list . $name "monitor") }}
      port: http
      # Or `namespace` would be the monitor's own.
      honorLabels: true
{{- end }}
{{- end }}
