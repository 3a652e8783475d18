{{- define "pods" -}}
selector: {matchLabels: {app: {{ index . 0 }}}}
template:
  metadata: {labels: {app: {{ index . 0 }}}}
  spec: {containers: [{name: main, image: "{{ index . 1 }}"}]}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon}
spec:
  {{- include "pods" (list "daemon" .Values.daemon) | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreate}
spec:
  strategy: {type: Recreate}
  {{- include "pods" (list "recreate" .Values.recreate) | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cron}
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec: {restartPolicy: Never, containers: [{name: main, image: "{{ .Values.cron }}"}]}
