apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata:
  name: front-end
  labels: {build: "1"}
spec:
  after:
    - {application: api, sameLabel: build}
  template:
    chart: {name: hello, version: 0.1.0, repoUrl: "https://charts.example.com"}
    values: {image: "nginx:1.27", replicaCount: 1}
    clusterRequirements: {regions: [{name: eu}, {name: us}]}
    strategyRef: {name: at-once}
