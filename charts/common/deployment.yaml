apiVersion: apps/v1
kind: Deployment
metadata: {{- include "slipway.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "slipway.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "slipway.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Chart.Name }}
      # The pod's pause process then reaps the helpers of a `git` that had to be ended.
      shareProcessNamespace: true
      {{- include "slipway.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "slipway.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ trimPrefix "slipway-" .Chart.Name }}
          {{- include "slipway.containerSettings" . | nindent 10 }}
          args:
            - run
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.log.format }}
            - --v={{ .Values.log.verbosity }}
            {{- include "slipway.args" . | nindent 12 }}
            {{- range .Values.chartRepositories }}
            - {{ printf "--chart-repositories=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            {{- range $name, $port := include "slipway.ports" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if include "slipway.tlsSecret" . }}
            - {name: slipway-tls, mountPath: /etc/slipway/tls, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- with include "slipway.tlsSecret" . }}
        - {name: slipway-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "slipway.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "slipway.selector" . | nindent 6 }}
