{{- define "slipway.args" -}}
# The API server calls the webhook until it hears that the pod is going.
- --shutdown-delay=5s
{{- if gt (int .Values.shards) 1 }}
{{- if and .Values.replicas (lt (int .Values.replicas) (int .Values.shards)) }}
{{- fail "each shard needs a replica; set replicas to one more than shards" }}
{{- end }}
{{- if (.Values.tunnel).enabled }}
{{- fail "a tunnel ends at one replica, and every shard has to reach every cluster; set shards to 1, or switch tunnel.enabled off" }}
{{- end }}
- --shards={{ .Values.shards }}
{{- end }}
{{- if .Values.requireStrategy }}
- --require-strategy
{{- end }}
{{- if (.Values.tunnel).enabled }}
- --tunnel-addr=:8443
{{- if include "slipway.tlsSecret" . }}
- --tunnel-cert=/etc/slipway/tls/tls.crt
- --tunnel-key=/etc/slipway/tls/tls.key
{{- end }}
{{- end }}
{{- end }}

{{- define "slipway.tlsSecret" -}}
{{- if (.Values.tunnel).enabled }}{{ .Values.tunnel.tlsSecret | default "" }}{{ end }}
{{- end }}

{{/* An upgrade takes the right from no installation that has it. Where Helm cannot see the cluster, it may have it. */}}
{{- define "slipway.readsChartSecretsEverywhere" -}}
{{- $wish := .Values.chartSecrets }}
{{- if kindIs "bool" $wish.enabled }}
{{- if $wish.enabled }}yes{{ end }}
{{- else if and $wish.names (not $wish.namespaces) }}yes
{{- else if not (lookup "v1" "Namespace" "" "kube-system") }}yes
{{- else }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .Chart.Name).rules }}
{{- if and (has "secrets" (.resources | default list)) (has "get" .verbs) (or $wish.names (not .resourceNames)) }}yes{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "slipway.ports" -}}
metrics: 8889
webhook: 9443
{{- if (.Values.tunnel).enabled }}
tunnel: 8443
{{- end }}
{{- end }}

{{/* Takes the metadata of a Service, the ingress's values, a host and the name of the Service's port. */}}
{{- define "slipway.ingress" -}}
{{- $metadata := index . 0 }}
{{- $ingress := index . 1 }}
{{- $host := index . 2 -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{ merge (dict "annotations" ($ingress.annotations | default dict)) $metadata | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $metadata.name }}, port: {name: {{ index . 3 }}}}}}
{{- end }}

{{- define "slipway.alerts" -}}
{{- if gt (int .Values.shards) 1 -}}
- alert: SlipwayShardHasNoLeader
  expr: sum(shipper_leader{job="{{ .Chart.Name }}"}) < {{ .Values.shards }}
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: critical}
  annotations:
    summary: A shard of {{ .Chart.Name }} has no leader, so the rollouts of its namespaces stand still.
    description: See whether at least as many of its pods run as there are shards.
{{ end -}}
- alert: SlipwayRolloutStuck
  expr: max by (namespace, shipper_app) (shipper_objects_rollout_wait_seconds) > {{ int64 .Values.prometheusRule.stuckAfterSeconds }}
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: warning}
  annotations:
    summary: The rollout of {{ "{{ $labels.namespace }}/{{ $labels.shipper_app }}" }} is stuck.
    description: The conditions Stalled of the Application and Ready of its newest Release say where and why.
    {{- if (.Values.webDashboard).enabled }}
    dashboard_url: https://{{ .Values.webDashboard.host }}/applications/{{ "{{ $labels.namespace }}/{{ $labels.shipper_app }}" }}
    {{- end }}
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
    {{- if (.Values.webDashboard).enabled }}
    dashboard_url: https://{{ .Values.webDashboard.host }}/clusters/{{ "{{ $labels.name }}" }}
    {{- end }}
- alert: SlipwayAgentStopped
  expr: max by (name) (shipper_objects_cluster_conditions{cond_type="AgentReady", cond_status="False"})
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: critical}
  annotations:
    summary: No agent runs in the cluster {{ "{{ $labels.name }}" }}.
    description: Nothing is installed, scaled or repaired there. Look at the pods of slipway-app.
    {{- if (.Values.webDashboard).enabled }}
    dashboard_url: https://{{ .Values.webDashboard.host }}/clusters/{{ "{{ $labels.name }}" }}
    {{- end }}
- alert: SlipwayCredentialExpiring
  expr: max by (name) (shipper_objects_cluster_conditions{cond_type="CredentialExpiring", cond_status="True"})
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: warning}
  annotations:
    summary: A credential of the cluster {{ "{{ $labels.name }}" }} has not been renewed, and is past half of its life.
    description: The Cluster's condition CredentialExpiring says which, when it ends, and what to do.
- alert: SlipwayWebhookCertificateExpiring
  expr: min(shipper_webhook_health_expire_time_epoch > 0) - time() < 14 * 86400
  for: {{ .Values.prometheusRule.for }}
  labels: {severity: warning}
  annotations:
    summary: The webhook's certificate expires within two weeks.
    description: The log of mgmt says why it was not replaced.
{{- end }}
