{{- $authority := genCA "web" 30 }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  {{- $more := "args: [--from=by-name], envFrom: [{secretRef: {name: tls}}, {configMapRef: {name: hooked}}]" }}
  {{- include "pods" (list "web" .Values.version $more) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 443}]}
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: web}, ports: [{port: 7946}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 3, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {ca: {{ b64enc $authority.Cert }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: by-name}
data: {version: "{{ .Values.version }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hooked, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
data: {version: "{{ .Values.version }}"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  - name: guard.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: web, namespace: {{ .Release.Namespace }}}
      caBundle: {{ b64enc $authority.Cert }}
