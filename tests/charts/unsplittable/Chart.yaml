apiVersion: v2
name: unsplittable
version: 0.1.0
