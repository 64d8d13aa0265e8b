# A cluster for interactive work. It holds its quota until you delete it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  namespace: team-a
  labels:
    # `kubectl raykueue queues` lists the queues of your namespace.
    kueue.x-k8s.io/queue-name: main
spec:
  rayVersion: "2.52.0"
  headGroupSpec:
    # This keeps tasks off the head. Leave the field in even if you empty it.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {memory: 4Gi}
  workerGroupSpecs:
    - groupName: gpu
      # Kueue charges for replicas, so change all three together.
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                limits: {memory: 16Gi, nvidia.com/gpu: "1"}
