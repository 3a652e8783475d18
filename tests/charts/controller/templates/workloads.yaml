apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  {{- $more := printf "envFrom: [{secretRef: {name: settings}}], securityContext: {runAsUser: %v}" .Values.user }}
  {{- include "pods" (list "web" .Values.version $more) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: https, port: 443}, {name: other, port: 800{{ .Values.version }}, targetPort: 8000}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node}
spec:
  {{- include "pods" (list "node" .Values.version (printf "env: [{name: ONLY_%v}]" .Values.version)) | nindent 2 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  podManagementPolicy: ""
  {{- include "pods" (list "db" .Values.version "") | nindent 2 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
