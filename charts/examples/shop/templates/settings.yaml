apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  GREETING: {{ quote .Values.greeting }}
  CURRENCY: {{ quote .Values.currency }}
  CACHE: {{ .Release.Name }}-cache:6379
  {{- with .Values.database }}
  DATABASE: {{ quote . }}
  {{- end }}
---
{{- $live := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  PAYMENTS_TOKEN: {{ b64enc .Values.payments.token }}
  # Made once, and kept through upgrades.
  PASSWORD: {{ dig "data" "PASSWORD" (randAlphaNum 24 | b64enc) $live }}
  # New with each upgrade.
  SESSION_KEY: {{ randAlphaNum 24 | b64enc }}
