# Two teams with 8 GPUs each. Either may borrow what the other leaves idle.
# Make the quotas add up to what your nodes have; `kubectl raykueue capacity` compares them.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: default-flavor
---
# Quota here would add to that of the teams, so it has none.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: shared
spec:
  fairSharing: {weight: 1}
---
# Work asks for this with the label kueue.x-k8s.io/priority-class: urgent.
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: team-a
spec:
  cohortName: shared
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: team-a}
  fairSharing: {weight: 1}
  preemption:
    # The team gets its own quota back at once from whoever has borrowed it.
    reclaimWithinCohort: Any
    # Its urgent work may stop its own work of lower priority.
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: default-flavor
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 256Gi}
            - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: team-a
  annotations:
    kueue.x-k8s.io/default-queue: "true"
spec:
  clusterQueue: team-a
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: team-b
spec:
  cohortName: shared
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: team-b}
  fairSharing: {weight: 1}
  preemption:
    # The team gets its own quota back at once from whoever has borrowed it.
    reclaimWithinCohort: Any
    # Its urgent work may stop its own work of lower priority.
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: default-flavor
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 256Gi}
            - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: team-b
  annotations:
    kueue.x-k8s.io/default-queue: "true"
spec:
  clusterQueue: team-b
