{{- if (.Values.webDashboard).enabled }}
{{- $web := .Values.webDashboard }}
{{- $oidc := $web.oidc | default dict }}
{{- $ingress := $web.ingress | default dict }}
{{- $host := required "set webDashboard.host to the name at which browsers reach the dashboard" $web.host }}
{{- $selector := dict "app.kubernetes.io/name" "slipway-dashboard" }}
{{- $labels := merge (dict) $selector (include "slipway.labels" . | fromYaml) }}
{{- $metadata := dict "name" "slipway-dashboard" "namespace" .Release.Namespace "labels" $labels }}
# No role is bound to it. It only tells the pod where the API server is.
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  # Sign-ins are kept in memory.
  replicas: 1
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $labels .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: slipway-dashboard
      {{- include "slipway.podSettings" . | nindent 6 }}
      containers:
        - name: dashboard
          {{- include "slipway.containerSettings" . | nindent 10 }}
          args:
            - dashboard
            - --url=https://{{ $host }}
            - {{ required "set webDashboard.oidc.issuer to your OpenID provider's URL" $oidc.issuer | printf "--oidc-issuer=%s" | quote }}
            - {{ required "set webDashboard.oidc.clientId to a client that the API server accepts" $oidc.clientId | printf "--oidc-client-id=%s" | quote }}
            {{- with $oidc.scopes }}
            - {{ join "," . | printf "--oidc-scopes=%s" | quote }}
            {{- end }}
            {{- if $oidc.secretName }}
            - --oidc-client-secret=/etc/slipway/oidc/clientSecret
            {{- end }}
            {{- if $oidc.caConfigMap }}
            - --oidc-ca=/etc/slipway/oidc/ca.crt
            {{- end }}
          ports:
            - {name: http, containerPort: 3100}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ $web.resources | default dict | toJson }}
          volumeMounts:
            - {name: oidc, mountPath: /etc/slipway/oidc, readOnly: true}
      volumes:
        - name: oidc
          projected:
            sources:
              {{- with $oidc.secretName }}
              - secret: {name: {{ quote . }}, items: [{key: clientSecret, path: clientSecret}]}
              {{- end }}
              {{- with $oidc.caConfigMap }}
              - configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if or $ingress.enabled (not (hasKey $ingress "enabled")) }}
---
{{ include "slipway.ingress" (list $metadata $ingress $host "http") }}
{{- end }}
{{- end }}
