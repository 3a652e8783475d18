# The first of three services that roll out in order. docs/order.md explains them.
apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata: {name: database}
spec:
  template:
    chart: {name: postgres, version: 0.1.0, repoUrl: "https://charts.example.com"}
    values: {replicas: 1}
    outputs:
      - name: address
        from: {kind: Service, name: database-primary, jsonPath: "{.spec.clusterIP}:{.spec.ports[0].port}"}
    clusterRequirements: {regions: [{name: eu}, {name: us}]}
    strategyRef: {name: at-once}
