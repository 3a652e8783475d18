# Two services, each with its own targets. docs/placement.md says how to run this on the sandbox.
apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  failover: {after: 1m}
  template:
    chart: {name: shop, version: 0.1.0, repoUrl: "https://charts.example.com"}
    values: {web: {replicas: 2}, worker: {replicas: 1}}
    # With one pod beside a larger Deployment, it would roll in place.
    workloads: [{kind: Deployment, name: shop-worker, rollout: Stepped}]
    valuesFrom:
      - {secret: payments, key: token, path: payments.token}
    overrides:
      - clusters: {selector: {matchLabels: {zone: b}}}
        values: {web: {replicas: 3}}
    clusterRequirements:
      regions: [{name: eu, replicas: 2}]
      spreadBy: zone
    strategy:
      steps:
        - {name: half, capacity: {incumbent: 50, contender: 50}, traffic: {incumbent: 50, contender: 50}}
        - {name: full, capacity: {incumbent: 0, contender: 100}, traffic: {incumbent: 0, contender: 100}}
---
apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata: {name: edge}
spec:
  template:
    chart: {name: hello, version: 0.1.0, repoUrl: "https://charts.example.com"}
    values: {replicaCount: 1}
    clusterRequirements:
      regions: [{name: eu, all: true}, {name: us, all: true}]
    strategy:
      steps:
        - {name: full, capacity: {incumbent: 0, contender: 100}, traffic: {incumbent: 0, contender: 100}}
