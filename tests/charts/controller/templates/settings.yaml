apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData:
  unset: {{ .Values.unset }}
  fresh: {{ randAlpha 12 }}x
  authority: {{ (lookup "v1" "ConfigMap" "default" "kube-root-ca.crt").metadata | default dict | dig "name" "" | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: many}
data:
  {{- range until 9000 }}
  a-key-with-a-long-name-{{ . }}: "{{ $.Values.version }}"
  {{- end }}
  only{{ .Values.version }}: ""
