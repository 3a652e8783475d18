apiVersion: shipper.booking.com/v1alpha1
kind: Strategy
metadata: {name: at-once}
spec:
  steps:
    - {name: done, weight: 100}
