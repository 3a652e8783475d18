{{- define "slipway.args" -}}
# The API server calls the webhook until it hears that the pod is going.
- --shutdown-delay=5s
{{- if .Values.requireStrategy }}
- --require-strategy
{{- end }}
{{- end }}

{{- define "slipway.ports" -}}
metrics: 8889
webhook: 9443
{{- end }}

{{- define "slipway.alerts" -}}
- alert: SlipwayRolloutStuck
  expr: max by (namespace, shipper_app) (shipper_objects_rollout_wait_seconds) > {{ int64 .Values.prometheusRule.stuckAfterSeconds }}
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: warning}
  annotations:
    summary: The rollout of {{ "{{ $labels.namespace }}/{{ $labels.shipper_app }}" }} is stuck.
    description: The conditions Stalled of the Application and Ready of its newest Release say where and why.
- alert: SlipwayClusterBehind
  expr: count by (cluster) (shipper_objects_rollout_clusters{pace!="Queued"})
  for: {{ .Values.prometheusRule.behindFor | default "1h" }}
  labels: {severity: warning}
  annotations:
    summary: The cluster {{ "{{ $labels.cluster }}" }} is behind the fleet in {{ "{{ $value }}" }} Applications.
    description: It was skipped, and has not caught up. The condition Behind of each Application says why.
- alert: SlipwayQueueNeverEmpties
  expr: count by (cluster) (shipper_objects_rollout_clusters{pace="Queued"})
  for: {{ .Values.prometheusRule.behindFor | default "1h" }}
  labels: {severity: warning}
  annotations:
    summary: Rollouts keep queueing for the cluster {{ "{{ $labels.cluster }}" }}.
    description: The condition Queued of each Release says behind whom it waits.
- alert: SlipwayClusterUnreachable
  expr: max by (name) (shipper_objects_cluster_conditions{cond_type="Reachable", cond_status="False"})
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: critical}
  annotations:
    summary: mgmt cannot reach the cluster {{ "{{ $labels.name }}" }}.
    description: Its workloads run on, and a rollout that covers it waits or skips it. The Cluster's status has the cause.
- alert: SlipwayAgentStopped
  expr: max by (name) (shipper_objects_cluster_conditions{cond_type="AgentReady", cond_status="False"})
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: critical}
  annotations:
    summary: No agent runs in the cluster {{ "{{ $labels.name }}" }}.
    description: Nothing is installed, scaled or repaired there. Look at the pods of slipway-app.
- alert: SlipwayWebhookCertificateExpiring
  expr: min(shipper_webhook_health_expire_time_epoch > 0) - time() < 14 * 86400
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: warning}
  annotations:
    summary: The webhook's certificate expires within two weeks.
    description: The log of mgmt says why it was not replaced.
{{- end }}
