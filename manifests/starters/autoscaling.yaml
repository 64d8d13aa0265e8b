# A cluster that Ray grows and shrinks. Kueue charges it only for the workers that it has, and each
# step up waits for quota. This needs Kueue v0.18, or the feature gate ElasticJobsViaWorkloadSlices.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: autoscaling
  namespace: team-a
  labels:
    # `kubectl raykueue queues` lists the queues of your namespace.
    kueue.x-k8s.io/queue-name: main
  annotations:
    # Without this, Kueue refuses a cluster that autoscales.
    kueue.x-k8s.io/elastic-job: "true"
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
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
      # A group keeps the flavor that it starts with. Starting with a worker gets it one with GPUs.
      replicas: 1
      minReplicas: 1
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          # Kueue adds this gate on creation, and refuses a second `kubectl apply` that lacks it.
          schedulingGates:
            - name: kueue.x-k8s.io/elastic-job
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                limits: {memory: 16Gi, nvidia.com/gpu: "1"}
