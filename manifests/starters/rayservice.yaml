# A Ray Serve application. Put your own in serveConfigV2, and its code in the image.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: model
  namespace: team-b
  labels:
    # `kubectl raykueue queues` lists the queues of your namespace.
    kueue.x-k8s.io/queue-name: main
spec:
  serveConfigV2: |
    applications:
      - name: model
        import_path: model:app
        route_prefix: /
  # Kueue does not charge for the second cluster that an upgrade would otherwise start.
  upgradeStrategy: {type: None}
  rayClusterConfig:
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
