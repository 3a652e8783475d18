version: 1
user: 1000000
commit: "1234e567"
