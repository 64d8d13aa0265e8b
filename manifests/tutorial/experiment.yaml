# A head, and two workers with 2 GPUs each.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: experiment
  namespace: language
spec:
  # Kueue resumes it when there is quota. On a real cluster, Kueue would also set this for you.
  suspend: true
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
      minReplicas: 0
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}
