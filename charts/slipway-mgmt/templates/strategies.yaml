{{- range $name, $strategy := .Values.strategies }}
{{- if $strategy }}
---
apiVersion: shipper.booking.com/v1alpha1
kind: Strategy
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "slipway.labels" $ | nindent 4 }}
  annotations:
    # Helm cannot make an object in the same go as its CRD.
    helm.sh/hook: post-install,post-upgrade
spec: {{ toJson $strategy }}
{{- end }}
{{- end }}
---
# So that `mgmt plan` can show everyone the steps that they name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slipway-strategies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - apiGroups: [shipper.booking.com]
    resources: [strategies]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slipway-strategies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-strategies}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
