{{- $port := .Values.port | default 9443 | int }}
{{- $checksum := include (print .Template.BasePath "/settings.yaml") . | sha256sum -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.strategy }}
      {{- toYaml .Values.strategy | nindent 4 }}
    {{- else if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A node has room for only one pod on its port, so a new pod may have to wait for an old one's.
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 1
    {{- else }}
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- end }}
  selector:
    matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 6 }}
  template:
    metadata: {{- include "raykueue.podMetadata" (list . "webhook" (dict "raykueue.io/settings-checksum" $checksum)) | nindent 6 }}
    spec:
      serviceAccountName: raykueue-webhook
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      {{- include "raykueue.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- if or .Values.dnsPolicy .Values.hostNetwork }}
      dnsPolicy: {{ .Values.dnsPolicy | default "ClusterFirstWithHostNet" }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
          {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: webhook
          {{- include "raykueue.container" . | nindent 10 }}
          args:
            - "--host={{ .Values.host }}"
            - --port={{ $port }}
            - --namespace={{ .Release.Namespace }}
            - --drain-seconds={{ .Values.drainSeconds }}
            {{- if .Values.certManager.enabled }}
            - --cert-dir=/etc/raykueue/tls
            {{- end }}
            {{- if (.Values.monitor).enabled }}
            - --monitor-url=https://raykueue-monitor.{{ .Release.Namespace }}.svc:8080
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          envFrom:
            - configMapRef:
                name: raykueue-settings
          ports:
            - name: https
              containerPort: {{ $port }}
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
            {{- if (.Values.monitor).enabled }}
            - {name: monitor-token, mountPath: /var/run/secrets/raykueue, readOnly: true}
            {{- end }}
      volumes:
        {{- if (.Values.monitor).enabled }}
        # The monitor knows the webhook by it, and nothing else accepts it.
        - name: monitor-token
          projected:
            sources:
              - serviceAccountToken: {audience: raykueue-monitor, path: token}
        {{- end }}
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: raykueue-webhook-cert-manager}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
    app.kubernetes.io/component: webhook
  {{- with (.Values.service).annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector: {{- include "raykueue.podLabels" "webhook" | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if ne (toString $budget.enabled) "false" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "raykueue.metadata" (list . "raykueue-webhook") | nindent 2 }}
spec:
  {{- if $budget.minAvailable }}
  minAvailable: {{ $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ $budget.maxUnavailable | default 1 }}
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "raykueue.podLabels" "webhook" | nindent 6 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
{{ include "raykueue.serviceMonitor" (list . "raykueue-webhook" "webhook") }}
      port: https
      scheme: https
      tlsConfig:
        serverName: raykueue-webhook.{{ .Release.Namespace }}.svc
        ca:
          secret:
            name: {{ .Values.certManager.enabled | ternary "raykueue-webhook-cert-manager" "raykueue-webhook-tls" }}
            key: ca.crt
{{- end }}
