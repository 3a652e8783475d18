apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slipway.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [shipper.booking.com]
    resources: [applications]
    verbs: [list, watch, patch, update]
  - apiGroups: [shipper.booking.com]
    resources: [releases]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [shipper.booking.com]
    resources: [rolloutblocks]
    verbs: [get, list, watch]
  - apiGroups: [shipper.booking.com]
    resources: [clusters, strategies]
    verbs: [list, watch]
  - apiGroups: [shipper.booking.com]
    resources: [journals]
    verbs: [get, list, watch, create, patch]
  # A namespace's own receiver of notifications.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [slipway-notifications]
    verbs: [list, watch]
  - apiGroups: [shipper.booking.com]
    resources: [applications/status, releases/status, rolloutblocks/status, clusters/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- if include "slipway.readsChartSecretsEverywhere" . }}
  # For chartSecretRef and chart.verify.
  - apiGroups: [""]
    resources: [secrets]
    {{- with .Values.chartSecrets.names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get]
  {{- end }}
  # A deletion that comes from the removal of a CRD is no order to remove a workload.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [applications.shipper.booking.com, releases.shipper.booking.com]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [shipper.booking.com]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "slipway.metadata" . | nindent 2 }}
rules:
  # It makes its webhook's certificate and its seal's key, and renews each Cluster's token.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slipway-mgmt-leader]
    verbs: [get, update]
  {{- range untilStep 1 (int .Values.shards) 1 }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slipway-mgmt-leader-{{ . }}]
    verbs: [get, update]
  {{- end }}
{{- with .Values.chartSecrets }}
---
# Bound in each namespace whose Applications have a chartSecretRef or a chart.verify.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-chart-secrets
  labels: {{- include "slipway.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    {{- with .names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get]
{{- range .namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slipway-chart-secrets
  namespace: {{ quote . }}
  labels: {{- include "slipway.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-chart-secrets}
subjects:
  - {kind: ServiceAccount, name: {{ $.Chart.Name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
