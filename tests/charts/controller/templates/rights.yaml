{{- range $kind := list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ $.Release.Name }}}
rules: [{apiGroups: [""], resources: [endpoints], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ $.Release.Name }}}
roleRef: {apiGroup: "", kind: {{ $kind }}, name: {{ $.Release.Name }}}
subjects: [{kind: ServiceAccount, name: default, namespace: {{ $.Release.Namespace }}}]
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}}
webhooks:
  - name: guard.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: {{ .Values.version }}
    clientConfig: {service: {name: web, namespace: {{ .Release.Namespace }}}}
