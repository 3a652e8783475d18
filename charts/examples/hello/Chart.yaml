apiVersion: v2
name: hello
description: The smallest chart that Slipway rolls out, with one Deployment and one Service
version: 0.1.0
