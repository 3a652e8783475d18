image: nginx:1.27
greeting: hello
currency: EUR
# As host:port.
database: ""
payments:
  token: none
web:
  replicas: 4
worker:
  replicas: 2
migration:
  image: busybox:1.37
