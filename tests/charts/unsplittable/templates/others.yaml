apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  {{- include "pods" (list "cache" "cache" "") | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {name: cache}
spec: {selector: {app: cache}, ports: [{port: 6379}]}
---
# One for each node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: edge}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- include "pods" (list "edge" .Values.version "ports: [{containerPort: 80, hostPort: 18080}]") | nindent 2 }}
