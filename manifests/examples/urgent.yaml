# Team vision lets work of a higher priority preempt its own, and submits an urgent cluster.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
spec:
  cohortName: research
  namespaceSelector: {}
  fairSharing: {weight: 3}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: a100
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 256Gi}
            - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: hotfix
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: vision-queue
    kueue.x-k8s.io/priority-class: urgent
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
              limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 4}
