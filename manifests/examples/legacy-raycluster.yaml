# The webhook refuses this one. `kubectl raykueue check --fix` mends it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: old-style
  namespace: language
spec:
  rayVersion: 2.52.0
  headGroupSpec:
    rayStartParams: {}
    template:
      metadata:
        labels:
          rayNodeType: head
          team: language
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: 1, memory: 4Gi}
