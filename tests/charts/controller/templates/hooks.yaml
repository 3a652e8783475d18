{{- $events := "pre-install,pre-upgrade,pre-rollback,pre-delete" }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: c-last, annotations: {helm.sh/hook: "{{ $events }}"}}
---
apiVersion: v1
kind: Pod
metadata: {name: b-check, annotations: {helm.sh/hook: "{{ $events }}", helm.sh/hook-delete-policy: hook-succeeded}}
spec: {restartPolicy: Never, containers: [{name: main, image: check}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: a-migrate, annotations: {helm.sh/hook: "{{ $events }},post-rollback"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "{{ .Values.version }}"}]}}}
