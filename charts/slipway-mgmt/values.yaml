image:
  # Where you pushed what `cargo xtask image` builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2
# For many thousands of Applications: so many replicas lead at once, each for a part of the namespaces.
# Keep replicas at least one higher. It does not go with tunnels.
shards: 1

webhook:
  # With Fail, Applications and Releases cannot be edited while every replica is down.
  failurePolicy: Fail

# Refuses a template that does not name a Strategy of this namespace, so that no team can drop a gate.
requireStrategy: false
# The Strategies of this namespace, by name. Add your own, or set one to null.
strategies:
  blue-green:
    steps:
      - {name: preview, capacity: {incumbent: 100, contender: 100}, traffic: {incumbent: 100, contender: 0}}
      - {name: switch, capacity: {incumbent: 100, contender: 100}, traffic: {incumbent: 0, contender: 100}, advanceAfter: 30m}
      - {name: done, weight: 100}
  canary:
    progressDeadline: 10m
    onFailure: Abort
    steps:
      - {name: canary, weight: 25, advanceAfter: 10m}
      - {name: done, weight: 100}
  one-cluster-first:
    progressDeadline: 10m
    onFailure: Abort
    steps:
      - {name: one cluster, clusters: {count: 1}, weight: 100, advanceAfter: 10m}
      - {name: everywhere, clusters: {atOnce: 25%}, weight: 100}
  one-percent:
    steps:
      - {name: 1%, weight: 1}
      - {name: 10%, weight: 10}
      - {name: 50%, weight: 50}
      - {name: done, weight: 100}

# Slipway's own dashboard, for the whole team. People sign in, and it acts with their Kubernetes rights.
webDashboard:
  enabled: false
  # Browsers reach it at https://HOST.
  host: ""
  # A provider and a client whose ID tokens this cluster's API server accepts.
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the key clientSecret. Empty for a public client.
    secretName: ""
    # A ConfigMap with the key ca.crt, for a provider with a private authority.
    caConfigMap: ""
    scopes: [email, profile]
  # It ends TLS. Switch it off to route to the Service slipway-dashboard yourself.
  ingress:
    enabled: true
    className: ""
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 1Gi}

# A ConfigMap that Grafana's sidecar loads.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# URLs at or under which chart repositories must be. Empty allows any.
chartRepositories: []
# Where mgmt may read the Secrets that Applications name in chartSecretRef and chart.verify.
chartSecrets:
  # In these namespaces, which must exist.
  namespaces: []
  # true: in every namespace. false: in no others. null: false for a new installation, and as it is for an existing
  # one. `helm template`, and so Argo CD, cannot tell them apart and takes null for true.
  enabled: null
  # Only Secrets of these names. With no namespaces, and unless enabled is false, they may be read in every namespace.
  names: []

# For clusters whose agent dials mgmt.
tunnel:
  enabled: false
  # An ingress that ends TLS. It is made if it has a host.
  ingress:
    host: ""
    className: ""
    tlsSecret: ""
    annotations: {}
  # With no ingress, expose the Service, and name a kubernetes.io/tls Secret with which mgmt ends TLS itself.
  tlsSecret: ""
  service:
    type: ClusterIP
    # Say so if the annotations make the load balancer end TLS.
    endsTls: false
    annotations: {}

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
  limits: {memory: 512Mi}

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
  # How long a Release may take to meet its step.
  stuckAfterSeconds: 900
  # How long a cluster may be behind the fleet, or have a queue.
  behindFor: 1h

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty means anyone.
  metricsFrom: []
  webhookFrom: []
  tunnelFrom: []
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
