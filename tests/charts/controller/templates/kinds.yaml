apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.controller.example.com}
spec:
  group: controller.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true, description: "version {{ .Values.version }}"}
---
apiVersion: controller.example.com/v1
kind: Gizmo
metadata:
  name: scalars
  annotations:
    unset: {{ .Values.unset }}
spec:
  {{- toYaml (dict "commit" .Values.commit) | nindent 2 }}
  words: [yEs, yes, 0644, 0x1F, 1_000, 1e3, 1.5, 2026-01-02, 12:30, "~", inf]
  seesARemovedVersion: {{ .Capabilities.APIVersions.Has "policy/v1beta1" }}
  only{{ .Values.version }}: true
