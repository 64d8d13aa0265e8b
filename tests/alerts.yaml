# For `promtool test rules`. Each case has series that must not fire beside one that must.
rule_files: [../manifests/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a long wait for quota is no fault
    interval: 1m
    input_series:
      - series: 'raykueue_waiting_oldest_seconds{cluster_queue="a", namespace="a", cause="ExceedsMaxQuota", verdict="change-job"}'
        values: 0+60x30
      - series: 'raykueue_waiting_oldest_seconds{cluster_queue="b", namespace="b", cause="WaitingForQuota", verdict="wait"}'
        values: 9000+60x30
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayWorkCannotStart", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayWorkCannotStart", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{cluster_queue="a", namespace="a"}', value: 1}]
  - name: other kinds that only wait or start are no fault
    interval: 1m
    input_series:
      - series: 'raykueue_other_waiting_oldest_seconds{cluster_queue="a", namespace="a", kind="Job", cause="ExceedsMaxQuota", verdict="change-job"}'
        values: 0+60x50
      - series: 'raykueue_other_waiting_oldest_seconds{cluster_queue="b", namespace="b", kind="Job", cause="WaitingForQuota", verdict="wait"}'
        values: 9000+60x50
      - series: 'raykueue_other_not_running_oldest_seconds{cluster_queue="c", namespace="c", kind="Job", cause="ImagePullFailed", verdict="change-job"}'
        values: 0+60x50
      - series: 'raykueue_other_not_running_oldest_seconds{cluster_queue="d", namespace="d", kind="Job", cause="AdmissionCheckPending", verdict="wait"}'
        values: 9000+60x50
    promql_expr_test:
      - expr: count by (namespace, alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="KueueWorkCannotStart", namespace="a"}', value: 1}
          - {labels: '{alertname="KueueQuotaHeldByStuckWork", namespace="c"}', value: 1}
  - name: a team that always has some job starting is no fault
    interval: 1m
    input_series:
      - series: 'raykueue_podless_oldest_seconds{cluster_queue="a", namespace="a"}'
        values: 0+60x50
      - series: 'raykueue_podless_oldest_seconds{cluster_queue="b", namespace="b"}'
        values: 120x50
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayQuotaHeldWithNoPods", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayQuotaHeldWithNoPods", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{cluster_queue="a", namespace="a"}', value: 1}]
  - name: pods that linger for a few minutes are no fault
    interval: 1m
    input_series:
      - series: 'raykueue_outside_quota{namespace="a", resource="pods"}'
        values: 3x30
      - series: 'raykueue_outside_quota{namespace="b", resource="pods"}'
        values: 3x5 stale
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayWorkOutsideQuota", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RayWorkOutsideQuota", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="a"}', value: 1}]
  - name: a loop
    interval: 1m
    input_series:
      - series: 'raykueue_looping_work{cluster_queue="a", namespace="a"}'
        values: 2x20
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="KueuePreemptionLoop", alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="KueuePreemptionLoop", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{cluster_queue="a", namespace="a"}', value: 1}]
  - name: a queue that is stopped is no fault
    interval: 1m
    input_series:
      - series: 'raykueue_inactive_queue{cluster_queue="a", cause="FlavorMissing"}'
        values: 1x20
      - series: 'raykueue_inactive_queue{cluster_queue="b", cause="ClusterQueueStopped"}'
        values: 1x20
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="KueueQueueInactive", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="KueueQueueInactive", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{cluster_queue="a"}', value: 1}]
  - name: one error, or a caller's bad requests, are no fault
    interval: 1m
    input_series:
      - series: 'raykueue_failed_requests_total{code="500"}'
        values: 0 1x20 2+1x20
      - series: 'raykueue_failed_requests_total{code="400"}'
        values: 0+5x40
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{}', value: 1}]
  - name: one replica that is down is no fault
    interval: 1m
    input_series:
      - series: 'up{job="raykueue-webhook", instance="a"}'
        values: 0x30
      - series: 'up{job="raykueue-webhook", instance="b"}'
        values: 1x15 0x15
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{}', value: 1}]
  - name: the API server cannot reach it
    interval: 1m
    input_series:
      - series: 'apiserver_admission_webhook_rejection_count{name="new-ray-work.raykueue.io", error_type="calling_webhook_error"}'
        values: 0x10 1+1x20
      - series: 'apiserver_admission_webhook_rejection_count{name="new-ray-work.raykueue.io", error_type="no_error"}'
        values: 0+1x30
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueWebhookFailing", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{}', value: 1}]
  - name: a replica that has no certificate yet is no fault
    interval: 1m
    input_series:
      - series: 'raykueue_certificate_expiry_timestamp_seconds{instance="a"}'
        values: 1213200x150
      - series: 'raykueue_certificate_expiry_timestamp_seconds{instance="b"}'
        values: 0x150
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueCertificateExpiring", alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueCertificateExpiring", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{}', value: 1}]
  - name: a monitor that is out of date
    interval: 1m
    input_series:
      - series: 'raykueue_monitor_up_to_date'
        values: 1x5 0x20
    promql_expr_test:
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueMonitorOutOfDate", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (namespace, cluster_queue) (ALERTS{alertname="RaykueueMonitorOutOfDate", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{}', value: 1}]
  - name: a demand that passes, and a lunch break, are no fault
    interval: 1m
    input_series:
      - series: 'raykueue_ray_hung_oldest_seconds{cluster_queue="a", namespace="a"}'
        values: 0+60x140
      - series: 'raykueue_ray_hung_oldest_seconds{cluster_queue="b", namespace="b"}'
        values: 120x140
      - series: 'raykueue_ray_idle_oldest_seconds{cluster_queue="a", namespace="a"}'
        values: 0+60x140
      - series: 'raykueue_ray_idle_oldest_seconds{cluster_queue="b", namespace="b"}'
        values: 3600x140
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="RayWorkHangs", namespace="a"}', value: 1}]
      - expr: count by (namespace) (ALERTS{alertname="RayQuotaIdle", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{namespace="a"}', value: 1}]
  - name: GPUs that pause for a checkpoint are no fault
    interval: 1m
    input_series:
      - series: 'raykueue_unused_gpus_oldest_seconds{cluster_queue="a", namespace="a"}'
        values: 0+60x140
      - series: 'raykueue_unused_gpus_oldest_seconds{cluster_queue="b", namespace="b"}'
        values: 900x140
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertname="GpusHeldUnused", alertstate="firing"})
        eval_time: 120m
        exp_samples: []
      - expr: count by (namespace) (ALERTS{alertname="GpusHeldUnused", alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{namespace="a"}', value: 1}]
  - name: a database that is away for a moment is no fault
    interval: 1m
    input_series:
      - series: raykueue_history_writable
        values: 1 0 0 1 0 0 0 0 0 0 0
    promql_expr_test:
      - expr: count(ALERTS{alertname="RaykueueHistoryNotWritten", alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count(ALERTS{alertname="RaykueueHistoryNotWritten", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 1}]
