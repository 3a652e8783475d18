image:
  # Where you pushed what `cargo xtask image` builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2

# How long a pod is out of its Service before it is removed.
drain: 3s
# Globs for where charts may be installed. Never kube-* or the agent's own.
namespaces: ["*"]
# Creates an Application's namespace if it is missing.
createNamespaces: false

# URLs at or under which chart repositories must be. Empty allows any.
chartRepositories: []

crds:
  # They are upgraded with the chart, and stay when it is uninstalled.
  install: true

log:
  # text or json
  format: json
  # From 4, each write is logged.
  verbosity: 0

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 2Gi}

# These two need the Prometheus operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # How long a fault lasts before its alert fires.
  for: 2m

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty means anyone.
  metricsFrom: []
  # NetworkPolicy egress rules. Empty leaves egress open.
  egress: []

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
