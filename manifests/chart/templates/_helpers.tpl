{{/* `helm upgrade --reuse-values` gives a new value no default, so the templates expect nil. */}}

{{- define "raykueue.labels" -}}
app.kubernetes.io/name: raykueue
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- range $key, $value := .Values.commonLabels }}
{{ $key | quote }}: {{ $value | quote }}
{{- end }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "raykueue.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels: {{- include "raykueue.labels" (index . 0) | nindent 2 }}
{{- end }}

{{- define "raykueue.clusterMetadata" -}}
name: {{ index . 1 }}
labels: {{- include "raykueue.labels" (index . 0) | nindent 2 }}
{{- end }}

{{/* Takes a component. */}}
{{- define "raykueue.podLabels" -}}
app.kubernetes.io/name: raykueue
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root context, a component, and any annotations of its own. */}}
{{- define "raykueue.podMetadata" -}}
{{- $values := (index . 0).Values -}}
{{- $own := include "raykueue.podLabels" (index . 1) | fromYaml -}}
labels: {{- merge $own ($values.podLabels | default dict) ($values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- with merge (index . 2) ($values.podAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the root context and a name. */}}
{{- define "raykueue.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "raykueue.metadata" . | nindent 2 }}
  {{- with ((index . 0).Values.serviceAccount).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes the root context, a name and a component. Its one endpoint follows it. */}}
{{- define "raykueue.serviceMonitor" -}}
{{- $wish := (index . 0).Values.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "raykueue.metadata" . | nindent 2 }}
  {{- with $wish.labels }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {{- include "raykueue.podLabels" (index . 2) | nindent 6 }}
  endpoints:
    - path: /metrics
      {{- with $wish.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}

{{/* Takes the root context, Role or ClusterRole, its name, and the subjects. */}}
{{- define "raykueue.binding" -}}
{{- $kind := index . 1 -}}
{{- $metadata := ternary "raykueue.metadata" "raykueue.clusterMetadata" (eq $kind "Role") -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include $metadata (list (index . 0) (index . 2)) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ index . 2 }}
subjects: {{- toYaml (index . 3) | nindent 2 }}
{{- end }}

{{- define "raykueue.hasDashboards" -}}
{{- $wish := toString .Values.dashboard.enabled -}}
{{- if or (eq $wish "true") (and (eq $wish "auto") (.Capabilities.APIVersions.Has "route.openshift.io/v1")) -}}
true
{{- end -}}
{{- end }}

{{/* Takes RULE=MODE pairs, and gives the strictest mode among them. */}}
{{- define "raykueue.strictest" -}}
{{- contains "=enforce" . | ternary "enforce" (contains "=warn" . | ternary "warn" "off") -}}
{{- end }}

{{/*
Takes the root context, the pairs that the values name, and whether they name every rule that
values.yaml lists. Values that do so, and give no default, mean "all rules". Then a rule that they
do not know of keeps the mode that it has, and on a first install is no stricter than they are.
*/}}
{{- define "raykueue.defaultMode" -}}
{{- $root := index . 0 -}}
{{- if (dig "default" "" $root.Values.modes) | toString -}}
{{- $root.Values.modes.default | default "off" -}}
{{- else if index . 2 -}}
{{- $installed := dig "data" "RAYKUEUE_MODE" "" (lookup "v1" "ConfigMap" $root.Release.Namespace "raykueue-settings") -}}
{{- $kept := include "raykueue.strictest" (regexFind "^default=[a-z]+" $installed | default $installed | default "=enforce") -}}
{{- eq $kept "enforce" | ternary (include "raykueue.strictest" (index . 1)) $kept -}}
{{- else -}}
enforce
{{- end -}}
{{- end }}

{{/* YAML reads a bare `off` as false. */}}
{{- define "raykueue.modes" -}}
{{- $pairs := list -}}
{{- $namesAll := true -}}
{{- $hasDashboards := include "raykueue.hasDashboards" . -}}
{{- range $rule, $mode := omit .Values.modes "default" -}}
{{- if and (eq $rule "dashboard-auth") (not $hasDashboards) -}}
{{- else if toString $mode -}}
{{- $pairs = append $pairs (printf "%s=%s" $rule ($mode | default "off")) -}}
{{- else -}}
{{- $namesAll = false -}}
{{- end -}}
{{- end -}}
{{- $default := include "raykueue.defaultMode" (list . (join "," $pairs) $namesAll) -}}
{{- if not (contains "dashboard-auth=" (join "," $pairs)) -}}
{{- $pairs = append $pairs (printf "dashboard-auth=%s" ($hasDashboards | empty | ternary "off" $default)) -}}
{{- end -}}
{{- prepend $pairs (printf "default=%s" $default) | join "," -}}
{{- end }}

{{/* These two take the root context, to which a pod may add `ownSecurity` and `ownEnv`. */}}
{{- define "raykueue.pod" -}}
# A Service whose name starts with raykueue would otherwise set RAYKUEUE_* variables.
enableServiceLinks: false
{{- $safe := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") | merge (.ownSecurity | default dict) }}
securityContext: {{- mergeOverwrite $safe (.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "raykueue.container" -}}
{{- $image := .Values.image -}}
image: {{ $image.repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- $safe := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{- mergeOverwrite $safe (.Values.containerSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with concat (.ownEnv | default list) (.Values.extraEnv | default list) }}
env: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "raykueue.configurationMetadata" -}}
{{- $root := index . 0 -}}
{{ include "raykueue.clusterMetadata" . }}
annotations:
  raykueue.io/namespace: {{ $root.Release.Namespace | quote }}
  # Argo CD applies these last and deletes them first.
  argocd.argoproj.io/sync-wave: "1"
  # AKS would add its own terms to namespaceSelector, and the next upgrade would conflict with them.
  admissions.enforcer/disabled: "true"
  {{- with $root.Values.webhookAnnotations }}
    {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if $root.Values.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ $root.Release.Namespace }}/raykueue-webhook
  {{- end }}
{{- end }}

{{/*
Takes the root context, a route, and perhaps a timeout. caBundle is left out, so that an upgrade
keeps it.
*/}}
{{- define "raykueue.hook" -}}
{{- $root := index . 0 -}}
{{- $system := list "kube-system" "kube-public" "kube-node-lease" $root.Values.kueue.namespace $root.Release.Namespace -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ slice . 2 | first | default 5 }}
clientConfig:
  service:
    name: raykueue-webhook
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 1 }}
namespaceSelector:
  {{- with $root.Values.namespaceSelector.matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ uniq $system | toJson }}
    - key: raykueue.io/ignore
      operator: NotIn
      values: ["true"]
    {{- range $root.Values.namespaceSelector.matchExpressions }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{- define "raykueue.notBeingDeleted" -}}
- name: not-being-deleted
  expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
{{- end }}

{{- define "raykueue.isChild" -}}
has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o,
has(o.controller) && o.controller &&
((o.apiVersion.startsWith('ray.io/') && o.kind in ['RayJob', 'RayService']) ||
(o.apiVersion.startsWith('workload.codeflare.dev/') && o.kind == 'AppWrapper')))
{{- end }}

{{/* Gives `postgres`, `volume`, or nothing where no history is kept. */}}
{{- define "raykueue.historyStore" -}}
{{- $history := (.Values.monitor).history | default dict -}}
{{- if and (.Values.monitor).enabled (ne (toString $history.enabled) "false") -}}
{{- empty $history.postgresSecret | ternary "volume" "postgres" -}}
{{- end -}}
{{- end }}
