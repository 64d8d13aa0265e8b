{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "raykueue.metadata" (list . "raykueue-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "raykueue.metadata" (list . "raykueue-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: raykueue-ca
  secretName: raykueue-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    # A renewed CA that keeps its key still vouches for the leaf being served.
    rotationPolicy: Never
  issuerRef:
    name: raykueue-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "raykueue.metadata" (list . "raykueue-ca") | nindent 2 }}
spec:
  ca:
    secretName: raykueue-ca
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  secretName: raykueue-webhook-cert-manager
  dnsNames:
    - raykueue-webhook.{{ .Release.Namespace }}.svc
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "name" "raykueue-ca") | toYaml | nindent 4 }}
{{- if (.Values.monitor).enabled }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "raykueue.metadata" (list . "raykueue-monitor") | nindent 2 }}
spec:
  secretName: raykueue-monitor-cert-manager
  dnsNames:
    - raykueue-monitor.{{ .Release.Namespace }}.svc
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "name" "raykueue-ca") | toYaml | nindent 4 }}
{{- end }}
{{- else }}
# The webhook fills this in. It has no data here, so that an upgrade leaves the keys alone.
apiVersion: v1
kind: Secret
metadata:
  {{- include "raykueue.metadata" (list . "raykueue-webhook-tls") | nindent 2 }}
    raykueue.io/certificates: managed
{{- end }}
