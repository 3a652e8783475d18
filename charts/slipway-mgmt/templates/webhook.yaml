apiVersion: v1
kind: Service
metadata:
  name: shipper-validating-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "slipway.labels" . | nindent 4 }}
spec:
  selector: {{- include "slipway.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shipper.booking.com
  labels: {{- include "slipway.labels" . | nindent 4 }}
webhooks:
  - name: shipper.booking.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    # mgmt fills in the caBundle.
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: shipper-validating-webhook, path: /validate}
    rules:
      - apiGroups: [shipper.booking.com]
        apiVersions: [v1alpha1]
        resources: [applications, releases]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
    {{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
    # The webhook lets these through anyway. This way they pass while it is down too.
    matchConditions:
      - name: not-by-mgmt
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:{{ .Chart.Name }}"
      - name: not-terminating
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
      - name: not-an-abort
        expression: >-
          !(request.operation == 'UPDATE' && request.resource.resource == 'releases'
          && object.spec.?aborted.orValue(false) && !oldObject.spec.?aborted.orValue(false)
          && object.spec.targetStep == oldObject.spec.targetStep && object.spec.environment == oldObject.spec.environment
          && !('shipper.booking.com/release.complete' in oldObject.metadata.?annotations.orValue({}))
          && !('shipper.booking.com/release.hold' in object.metadata.?annotations.orValue({})))
    {{- end }}
---
# It writes down who has made a change. While it is down nobody can approve, so it need deny nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: shipper.booking.com
  labels: {{- include "slipway.labels" . | nindent 4 }}
webhooks:
  - name: shipper.booking.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: shipper-validating-webhook, path: /mutate}
    rules:
      - apiGroups: [shipper.booking.com]
        apiVersions: [v1alpha1]
        resources: [applications, releases]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    {{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
    matchConditions:
      - name: not-by-mgmt
        expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:{{ .Chart.Name }}"
    {{- end }}
