{{- if (.Values.prometheusRule).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "raykueue.metadata" (list . "raykueue") | nindent 2 }}
  {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if (.Values.grafanaDashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "raykueue.metadata" (list . "raykueue-grafana-dashboard") | nindent 2 }}
    {{- .Values.grafanaDashboard.labels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  raykueue.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
