{{/* The selector and the pod template. It takes a list of the name, the image, and more for the container. */}}
{{- define "pods" -}}
selector: {matchLabels: {app: {{ index . 0 }}}}
template:
  metadata: {labels: {app: {{ index . 0 }}}}
  spec:
    containers: [{name: main, image: "{{ index . 1 }}", {{ index . 2 }}}]
{{- end }}
