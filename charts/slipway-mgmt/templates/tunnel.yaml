{{- if (.Values.tunnel).enabled }}
{{- $service := .Values.tunnel.service | default dict }}
{{- $ingress := .Values.tunnel.ingress | default dict }}
{{- if and (not .Values.tunnel.tlsSecret) (ne ($service.type | default "ClusterIP") "ClusterIP") (not $service.endsTls) }}
{{- fail "agents dial only over TLS; set tunnel.tlsSecret, or tunnel.service.endsTls if the load balancer does that" }}
{{- end }}
{{- if and .Values.tunnel.tlsSecret $ingress.host (not $ingress.annotations) }}
{{- fail "an ingress sends plain HTTP unless its annotations say otherwise; name its certificate in tunnel.ingress.tlsSecret, and leave tunnel.tlsSecret empty" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: slipway-tunnel
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
  annotations: {{ $service.annotations | default dict | toJson }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - {name: tunnel, port: {{ if or .Values.tunnel.tlsSecret (not $ingress.host) }}443{{ else }}80{{ end }}, targetPort: tunnel}
{{- if $ingress.host }}
---
{{- $metadata := dict "name" "slipway-tunnel" "namespace" .Release.Namespace "labels" (include "slipway.labels" . | fromYaml) }}
{{ include "slipway.ingress" (list $metadata $ingress $ingress.host "tunnel") }}
{{- end }}
{{- end }}
