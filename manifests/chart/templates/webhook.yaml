apiVersion: apps/v1
kind: Deployment
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "raykueue.podLabels" "webhook" | nindent 8 }}
      annotations:
        raykueue.io/settings-checksum: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      serviceAccountName: raykueue-webhook
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      {{- include "raykueue.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 14 }}
        {{- end }}
      containers:
        - name: webhook
          {{- include "raykueue.container" . | nindent 10 }}
          args:
            - "--host={{ .Values.host }}"
            - --port=9443
            - --namespace={{ .Release.Namespace }}
            - --drain-seconds={{ .Values.drainSeconds }}
            {{- if .Values.certManager.enabled }}
            - --cert-dir=/etc/raykueue/tls
            {{- end }}
          envFrom:
            - configMapRef:
                name: raykueue-settings
          ports:
            - name: https
              containerPort: 9443
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # OpenSSL loads a key only from a file.
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /etc/raykueue/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: raykueue-webhook-cert-manager}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  selector: {{- include "raykueue.podLabels" "webhook" | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 6 }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
  {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: raykueue
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: raykueue-webhook.{{ .Release.Namespace }}.svc
        ca:
          secret:
            name: {{ .Values.certManager.enabled | ternary "raykueue-webhook-cert-manager" "raykueue-webhook-tls" }}
            key: ca.crt
{{- end }}
