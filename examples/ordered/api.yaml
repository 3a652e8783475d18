apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata:
  name: api
  labels: {build: "1"}
spec:
  template:
    chart: {name: shop, version: 0.1.0, repoUrl: "https://charts.example.com"}
    values: {image: "nginx:1.27", web: {replicas: 1}, worker: {replicas: 0}}
    valuesFrom:
      - {application: database, output: address, path: database}
    clusterRequirements: {regions: [{name: eu}, {name: us}]}
    strategyRef: {name: at-once}
