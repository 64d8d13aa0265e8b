# A job that gets a cluster of its own, and gives it back when it ends.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  namespace: team-a
  labels:
    # `kubectl raykueue queues` lists the queues of your namespace.
    kueue.x-k8s.io/queue-name: main
    # Kueue stops the job after this long. It also lets raykueue tell others when their turn comes.
    kueue.x-k8s.io/max-exec-time-seconds: "14400"
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  # Kueue requires this.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
