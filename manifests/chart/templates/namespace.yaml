{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "raykueue.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ if .Values.hostNetwork }}privileged{{ else }}restricted{{ end }}
{{- end }}
