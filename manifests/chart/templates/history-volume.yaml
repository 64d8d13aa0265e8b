{{- $history := (.Values.monitor).history | default dict }}
{{- if and (eq (include "raykueue.historyStore" .) "volume") (not $history.existingClaim) }}
{{- /* `helm template` can look nothing up, and so finds no namespace either. */}}
{{- if and (lookup "v1" "Namespace" "" "default") (not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "raykueue-history")) }}
{{- $hasDefault := false }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- $notes := .metadata.annotations | default dict }}
{{- range list "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
{{- $hasDefault = or $hasDefault (eq (get $notes .) "true") }}
{{- end }}
{{- end }}
{{- if not (or $hasDefault $history.storageClass) }}
{{- fail "The monitor's history needs a volume, and this cluster has no default StorageClass. Set one of monitor.history.storageClass=NAME, monitor.history.existingClaim=NAME, monitor.history.postgresSecret=NAME or monitor.history.enabled=false." }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "raykueue.metadata" (list . "raykueue-history") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $history.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $history.size | default "5Gi" }}
{{- end }}
