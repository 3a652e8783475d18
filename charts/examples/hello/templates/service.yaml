apiVersion: v1
kind: Service
metadata:
  # A fixed name, which all Releases share.
  name: {{ .Chart.Name }}
spec:
  selector:
    app: {{ .Chart.Name }}
  ports:
    - name: http
      port: 80
      targetPort: http
