# The team has room for one of these at a time. Neither names a queue or a time limit.
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: first, namespace: grasping}
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {nvidia.com/gpu: "6"}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: second, namespace: grasping}
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1", memory: 2Gi}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {nvidia.com/gpu: "6"}
