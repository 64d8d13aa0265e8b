{{- $ray := `{apiGroups: [ray.io], apiVersions: [v1, v1alpha1], scope: Namespaced` }}
{{- $kueue := `{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2, v1beta1, v1alpha1]` -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
# The name must sort before Kueue's, which suspends only what already has its queue label.
metadata: {{- include "raykueue.configurationMetadata" (list . "0-raykueue") | nindent 2 }}
webhooks:
  - name: defaults.raykueue.io
    failurePolicy: Ignore
    rules:
      - {{ $ray }},
        operations: [CREATE, UPDATE], resources: [rayclusters, rayjobs, rayservices]}
      - {{ $kueue }}, scope: Cluster,
        operations: [CREATE, UPDATE], resources: [cohorts, clusterqueues]}
    matchConditions: {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
    {{- include "raykueue.hook" (list . "/mutate") | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
# The name must sort after Kueue's, which gives the queue `default` to work that names none.
metadata: {{- include "raykueue.configurationMetadata" (list . "zz-raykueue") | nindent 2 }}
webhooks:
  - name: other-work.raykueue.io
    failurePolicy: Ignore
    {{- include "raykueue.otherKinds" (list . "[CREATE, UPDATE]") | nindent 4 }}
    matchConditions: {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
    {{- include "raykueue.hook" (list . "/mutate") | nindent 4 }}
  - name: pods.raykueue.io
    {{- include "raykueue.podHook" (list . "/mutate") | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "raykueue.configurationMetadata" (list . "raykueue") | nindent 2 }}
webhooks:
  # Only new top-level work fails closed, so an outage never stops running work or a deletion.
  - name: new-ray-work.raykueue.io
    failurePolicy: {{ contains "=enforce" (include "raykueue.modes" .) | ternary "Fail" "Ignore" }}
    rules:
      - {{ $ray }},
        operations: [CREATE], resources: [rayclusters, rayjobs, rayservices, raycronjobs]}
    matchConditions:
      - name: top-level
        expression: >-
          {{- printf "!(%s)" (include "raykueue.isChild" .) | nindent 10 }}
    {{- include "raykueue.hook" (list . "/validate") | nindent 4 }}
  - name: existing-ray-work.raykueue.io
    failurePolicy: Ignore
    rules:
      - {{ $ray }},
        operations: [CREATE, UPDATE], resources: [rayclusters, rayjobs, rayservices, raycronjobs]}
    matchConditions:
      {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
      - name: update-or-child
        expression: >-
          {{- printf "request.operation == 'UPDATE' ||\n(%s)" (include "raykueue.isChild" .) | nindent 10 }}
    {{- include "raykueue.hook" (list . "/validate") | nindent 4 }}
  - name: queues.raykueue.io
    failurePolicy: Ignore
    rules:
      - {{ $kueue }}, scope: "*",
        operations: [CREATE, UPDATE], resources: [cohorts, clusterqueues, localqueues]}
    matchConditions:
      {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
      - name: local-queue-only-if-new-or-default
        expression: >-
          request.kind.kind != 'LocalQueue' || request.operation == 'CREATE' ||
          (has(object.metadata.annotations) &&
          'kueue.x-k8s.io/default-queue' in object.metadata.annotations)
    {{- include "raykueue.hook" (list . "/validate") | nindent 4 }}
  - name: new-other-work.raykueue.io
    failurePolicy: {{ include "raykueue.policyFailure" . }}
    {{- include "raykueue.otherKinds" (list . "[CREATE]") | nindent 4 }}
    matchConditions:
      - name: top-level
        expression: >-
          {{- printf "!(%s)" (include "raykueue.mayBeAPart" .) | nindent 10 }}
    {{- include "raykueue.hook" (list . "/validate") | nindent 4 }}
  - name: existing-other-work.raykueue.io
    failurePolicy: Ignore
    {{- include "raykueue.otherKinds" (list . "[CREATE, UPDATE]") | nindent 4 }}
    matchConditions:
      {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
      - name: update-or-part
        expression: >-
          {{- printf "request.operation == 'UPDATE' ||\n(%s)" (include "raykueue.mayBeAPart" .) | nindent 10 }}
    {{- include "raykueue.hook" (list . "/validate") | nindent 4 }}
  - name: pods.raykueue.io
    {{- include "raykueue.podHook" (list . "/validate") | nindent 4 }}
  # These have no queue of their own, and what they make may have one.
  - name: templates.raykueue.io
    failurePolicy: Ignore
    rules:
      - {apiGroups: [batch], apiVersions: [v1], scope: Namespaced,
        operations: [CREATE, UPDATE], resources: [cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], scope: Namespaced,
        operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
    matchConditions:
      {{- include "raykueue.notBeingDeleted" . | nindent 6 }}
      - name: cron-job-or-queued-by-its-pods
        expression: >-
          request.kind.kind == 'CronJob' ||
          (!(has(object.metadata.labels) && 'kueue.x-k8s.io/queue-name' in object.metadata.labels) &&
          has(object.spec.template.metadata.labels) &&
          'kueue.x-k8s.io/queue-name' in object.spec.template.metadata.labels)
    {{- include "raykueue.hook" (list . "/validate" 2) | nindent 4 }}
