apiVersion: v2
name: in-place
version: 0.1.0
