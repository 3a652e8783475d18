apiVersion: v2
name: controller
version: 0.1.0
