# The webhook's environment. `kubectl raykueue check` reads it too, to run the same rules.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "raykueue.metadata" (list . "raykueue-settings") | nindent 2 }}
data:
  RAYKUEUE_MODE: {{ include "raykueue.modes" . | quote }}
  RAYKUEUE_DEFAULT_WEIGHT: {{ .Values.defaultWeight | toString | quote }}
  RAYKUEUE_KUEUE_NAMESPACE: {{ .Values.kueue.namespace | quote }}
  RAYKUEUE_KUEUE_CONFIG_MAP: {{ .Values.kueue.configMap | quote }}
  {{- with .Values.dashboard.kuberayNamespace }}
  RAYKUEUE_KUBERAY_NAMESPACE: {{ quote . }}
  {{- end }}
  {{- with .Values.dashboard.proxyImage }}
  RAYKUEUE_PROXY_IMAGE: {{ quote . }}
  {{- end }}
  {{- with (.Values.monitor).quietCpu }}
  # The plugin reads this one, to call idle what the monitor does.
  RAYKUEUE_QUIET_CPU: {{ toString . | quote }}
  {{- end }}
