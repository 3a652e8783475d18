# What 100% of capacity means in each cluster.
replicaCount: 4
image: nginx:1.28
