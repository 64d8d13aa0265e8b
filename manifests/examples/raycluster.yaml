# It has no queue label. The webhook gives it the default queue of its namespace.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: experiment
  namespace: language
spec:
  rayVersion: 2.52.0
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: 1, memory: 4Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}
