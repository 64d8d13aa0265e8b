{{- if (.Values.monitor).enabled }}
{{- $name := "raykueue-monitor" }}
{{- $monitor := .Values.monitor }}
{{- if and (or $monitor.reclaimIdle $monitor.askRayBehindLogin) (not $monitor.askRay) }}
{{- fail "monitor.reclaimIdle and monitor.askRayBehindLogin need monitor.askRay" }}
{{- end }}
{{- $store := include "raykueue.historyStore" . }}
{{- $history := $monitor.history | default dict }}
{{- if and $monitor.keepOutput (not $store) }}
{{- fail "monitor.keepOutput needs monitor.history.enabled" }}
{{- end }}
{{- $own := dict "Values" .Values "Chart" .Chart }}
{{- if eq $store "postgres" }}
{{- $_ := set $own "ownEnv" (list (dict "name" "RAYKUEUE_HISTORY" "valueFrom" (dict "secretKeyRef" (dict "name" $history.postgresSecret "key" "uri")))) }}
{{- else if $store }}
{{- $_ := set $own "ownEnv" (list (dict "name" "RAYKUEUE_HISTORY" "value" "/var/lib/raykueue/history.db") (dict "name" "SQLITE_TMPDIR" "value" "/var/lib/raykueue")) }}
{{- /* The group may write to the volume. OpenShift chooses one itself, and refuses any other. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $_ := set $own "ownSecurity" (dict "fsGroup" 65532) }}
{{- end }}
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
  # These ask who a caller is and what they may do, and store nothing.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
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
  {{- if $monitor.keepOutput }}
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  {{- end }}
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
  # Two at once would count everything twice in metrics.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "raykueue.podLabels" "monitor" | nindent 6 }}
  template:
    metadata: {{- include "raykueue.podMetadata" (list . "monitor" dict) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "raykueue.pod" $own | nindent 6 }}
      containers:
        - name: monitor
          {{- include "raykueue.container" $own | nindent 10 }}
          command: [raykueue-monitor]
          args:
            - "--host={{ .Values.host }}"
            - --port={{ $port }}
            - --namespace={{ .Release.Namespace }}
            - --cert-dir=/etc/raykueue/tls
            {{- with $history.keepDays }}
            - --keep-days={{ . }}
            {{- end }}
            {{- if $monitor.keepOutput }}
            - --keep-output
            {{- end }}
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
            - name: https
              containerPort: {{ $port }}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
            failureThreshold: 6
          {{- with $monitor.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            # OpenSSL loads a key only from a file.
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/raykueue/tls, readOnly: true}
            {{- if eq $store "volume" }}
            - {name: history, mountPath: /var/lib/raykueue}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: tls
          secret:
            {{- if .Values.certManager.enabled }}
            secretName: raykueue-monitor-cert-manager
            {{- else }}
            # The pod waits for the webhook to add these two. It gets none of the other keys.
            secretName: raykueue-webhook-tls
            items: [{key: monitor.crt, path: tls.crt}, {key: monitor.key, path: tls.key}]
            {{- end }}
        {{- if eq $store "volume" }}
        - name: history
          persistentVolumeClaim: {claimName: {{ $history.existingClaim | default "raykueue-history" | quote }}}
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
    - name: https
      port: 8080
      targetPort: https
---
# Bind it to whatever else scrapes the monitor.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "raykueue.clusterMetadata" (list . "raykueue-metrics-reader") | nindent 2 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- if .Values.serviceMonitor.enabled }}
{{- $scraper := "raykueue-metrics-reader" }}
---
# The ServiceMonitor brings its own token, so that Prometheus needs no further right.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "raykueue.metadata" (list . $scraper) | nindent 2 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "raykueue.metadata" (list . $scraper) | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper }}
---
{{ include "raykueue.binding" (list . "ClusterRole" $scraper (list (dict "kind" "ServiceAccount" "name" $scraper "namespace" .Release.Namespace))) }}
---
{{ include "raykueue.serviceMonitor" (list . $name "monitor") }}
      port: https
      scheme: https
      authorization:
        credentials: {name: {{ $scraper }}, key: token}
      tlsConfig:
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca:
          secret:
            name: {{ .Values.certManager.enabled | ternary "raykueue-monitor-cert-manager" "raykueue-webhook-tls" }}
            key: ca.crt
      # Or `namespace` would be the monitor's own.
      honorLabels: true
{{- end }}
{{- end }}
