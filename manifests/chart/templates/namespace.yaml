{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "raykueue.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ if .Values.hostNetwork }}privileged{{ else }}restricted{{ end }}
  {{- if eq (include "raykueue.historyStore" .) "volume" }}
  annotations:
    # The history's volume would go with it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
  {{- end }}
{{- end }}
