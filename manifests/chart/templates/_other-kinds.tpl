{{/* The parts of the hooks for work that is not Ray's. */}}

{{/* Takes the root context and the operations. It has every kind but Pods. */}}
{{- define "raykueue.otherKinds" -}}
{{- $kinds := list
  (list "batch" "jobs")
  (list "apps" "deployments" "statefulsets")
  (list "jobset.x-k8s.io" "jobsets")
  (list "leaderworkerset.x-k8s.io" "leaderworkersets")
  (list "kubeflow.org" "jaxjobs" "mpijobs" "paddlejobs" "pytorchjobs" "tfjobs" "xgboostjobs")
  (list "trainer.kubeflow.org" "trainjobs")
  (list "sparkoperator.k8s.io" "sparkapplications")
  (list "workload.codeflare.dev" "appwrappers") -}}
{{- range (index . 0).Values.customKinds -}}
{{- $kinds = append $kinds (list .group .resource) -}}
{{- end -}}
rules:
{{- range $kinds }}
  - {apiGroups: [{{ first . | quote }}], apiVersions: ["*"], scope: Namespaced,
    operations: {{ index $ 1 }}, resources: {{ rest . | toJson }}}
{{- end }}
{{ include "raykueue.inAQueue" . }}
{{- end }}

{{/* An update matches if the object has the label before it or after it. */}}
{{- define "raykueue.inAQueue" -}}
objectSelector:
  matchExpressions:
    - {key: kueue.x-k8s.io/queue-name, operator: Exists}
{{- end }}

{{/* Takes the root context and a route. Few updates of a pod touch what the rules read. */}}
{{- define "raykueue.podHook" -}}
failurePolicy: Ignore
rules:
  - {apiGroups: [""], apiVersions: [v1], scope: Namespaced,
    operations: [CREATE, UPDATE], resources: [pods]}
{{ include "raykueue.inAQueue" . }}
matchConditions:
  {{- include "raykueue.notBeingDeleted" . | nindent 2 }}
  - name: new-or-relabelled
    expression: >-
      oldObject == null ||
      ['queue-name', 'priority-class', 'max-exec-time-seconds', 'managed', 'prebuilt-workload-name']
      .map(name, 'kueue.x-k8s.io/' + name)
      {{- include "raykueue.anyDiffers" "labels" | nindent 6 }} ||
      ['raykueue.io/submitted-by', 'raykueue.io/awaits-policy', 'kueue.x-k8s.io/prebuilt-workload-name']
      {{- include "raykueue.anyDiffers" "annotations" | nindent 6 }}
{{ include "raykueue.hook" (append . 2) }}
{{- end }}

{{/* Takes labels or annotations, and follows a list of keys. */}}
{{- define "raykueue.anyDiffers" -}}
.exists(k,
(has(object.metadata.{{ . }}) && k in object.metadata.{{ . }} ? object.metadata.{{ . }}[k] : '') !=
(has(oldObject.metadata.{{ . }}) && k in oldObject.metadata.{{ . }} ? oldObject.metadata.{{ . }}[k] : ''))
{{- end }}

{{/* A CronJob tries again. Any other controller may be one of work that is already running. */}}
{{- define "raykueue.mayBeAPart" -}}
has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o,
has(o.controller) && o.controller && o.kind != 'CronJob')
{{- end }}

{{- define "raykueue.policyFailure" -}}
{{- $modes := include "raykueue.modes" . -}}
{{- $failure := "Ignore" -}}
{{- range $rule := list "time-limit" "priority-class" -}}
{{- if regexFind (printf "%s=[a-z]+" $rule) $modes | default (regexFind "^default=[a-z]+" $modes) | hasSuffix "=enforce" -}}
{{- $failure = "Fail" -}}
{{- end -}}
{{- end -}}
{{- $failure -}}
{{- end }}
