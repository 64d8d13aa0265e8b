groups:
  - name: raykueue
    rules:
      - alert: RayWorkCannotStart
        expr: max by (cluster_queue, namespace, cause) (raykueue_waiting_oldest_seconds{verdict=~"change-job|ask-admin"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Ray work in {{ $labels.namespace }} will not start until someone acts ({{ $labels.cause }}).
          description: Run kubectl raykueue status -n {{ $labels.namespace }}, and then why on the work that has this cause.
      - alert: KueueWorkCannotStart
        expr: max by (cluster_queue, namespace, kind, cause) (raykueue_other_waiting_oldest_seconds{verdict=~"change-job|ask-admin"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} in {{ $labels.namespace }} will not start until someone acts ({{ $labels.cause }}).
          description: Run kubectl raykueue status --all-kinds -n {{ $labels.namespace }}, and then why on the work that has this cause.
      - alert: KueueQuotaHeldByStuckWork
        expr: max by (cluster_queue, namespace, kind) (raykueue_other_not_running_oldest_seconds{verdict=~"change-job|ask-admin"}) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} in {{ $labels.namespace }} has held quota of {{ $labels.cluster_queue }} for over half an hour with no pod ready.
          description: Run kubectl raykueue doctor, which names the work and its cause.
      - alert: RayQuotaHeldWithNoPods
        expr: max by (cluster_queue, namespace) (raykueue_podless_oldest_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Ray work in {{ $labels.namespace }} has held quota of {{ $labels.cluster_queue }} for over half an hour with no pod on a node.
          description: Run kubectl raykueue doctor, which names the work and its cause.
      - alert: RayWorkHangs
        expr: max by (cluster_queue, namespace) (raykueue_ray_hung_oldest_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Ray work in {{ $labels.namespace }} waits for resources that its cluster can never have.
          description: Run kubectl raykueue status --ray -n {{ $labels.namespace }}, and then why on the work with RayDemandUnmet.
      - alert: RayQuotaIdle
        expr: max by (cluster_queue, namespace) (raykueue_ray_idle_oldest_seconds) > 7200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Ray work in {{ $labels.namespace }} has held quota of {{ $labels.cluster_queue }} for over two hours while Ray runs nothing.
          description: Run kubectl raykueue idle -n {{ $labels.namespace }}, which gives the command that returns the quota.
      - alert: GpusHeldUnused
        expr: max by (cluster_queue, namespace) (raykueue_unused_gpus_oldest_seconds) > 7200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Running work in {{ $labels.namespace }} holds GPUs of {{ $labels.cluster_queue }} that have done nothing for over two hours.
          description: Run kubectl raykueue efficiency -n {{ $labels.namespace }}, and then with the job's name, which says what to change.
      - alert: RayWorkOutsideQuota
        expr: sum by (namespace) (raykueue_outside_quota{resource="pods"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Ray pods in {{ $labels.namespace }} run beyond what Kueue has charged for.
          description: Run kubectl raykueue status -n {{ $labels.namespace }} -o wide, and look at OUTSIDE-QUOTA.
      - alert: KueuePreemptionLoop
        expr: sum by (cluster_queue, namespace) (raykueue_looping_work) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Work in {{ $labels.namespace }} has been preempted three times within half an hour.
          description: Run kubectl raykueue simulate, which says whether {{ $labels.cluster_queue }} is in a loop, and with whom.
      - alert: KueueQueueInactive
        # A queue that is stopped was stopped on purpose.
        expr: max by (cluster_queue, cause) (raykueue_inactive_queue{cause!="ClusterQueueStopped"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} admits nothing ({{ $labels.cause }}).
          description: Run kubectl raykueue queues -A, which says what it lacks.
      - alert: RaykueueWebhookFailing
        # Its own errors, no replica that answers a scrape, and the calls that the API server saw fail.
        expr: >-
          sum(rate(raykueue_failed_requests_total{code=~"5.."}[5m])) > 0
          or max(up{job="raykueue-webhook"}) == 0
          or sum(rate(apiserver_admission_webhook_rejection_count{name=~".+[.]raykueue[.]io", error_type="calling_webhook_error"}[5m])) > 0
          or sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]raykueue[.]io"}[5m])) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: The raykueue webhook is failing, so new Ray work may be refused.
          description: Run kubectl raykueue doctor. To turn the webhook off, run kubectl delete --ignore-not-found validatingwebhookconfiguration/raykueue mutatingwebhookconfiguration/0-raykueue mutatingwebhookconfiguration/zz-raykueue apiservice/v1.history.raykueue.io
      - alert: RaykueueCertificateExpiring
        # cert-manager renews 30 days before, unless it is told otherwise, and the webhook sooner.
        expr: min(raykueue_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of the raykueue webhook expires within 14 days, and has not been renewed.
          description: Look in the webhook's log, or at its cert-manager Certificate.
      - alert: RaykueueMonitorOutOfDate
        expr: max(raykueue_monitor_up_to_date) == 0 or max(up{job="raykueue-monitor"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: raykueue-monitor cannot follow the cluster, so its Events and the other alerts are out of date.
          description: Its log and its /readyz say why.
      - alert: RaykueueHistoryNotWritten
        expr: min(raykueue_history_writable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: raykueue-monitor cannot write its history, as when its disk is full or its database is down.
          description: Its log says why. It keeps what is unwritten in memory and catches up, so mend the cause and do not restart it.
