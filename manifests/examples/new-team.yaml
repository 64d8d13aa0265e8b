# A robotics group joins the company: a Cohort for the group, and a queue for its first team.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: robotics
  annotations:
    raykueue.io/default-child-weight: "2"
spec:
  parentName: company
  fairSharing:
    weight: 1
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: grasping
spec:
  cohortName: robotics
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: grasping
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: a100
          resources:
            - {name: cpu, nominalQuota: 32}
            - {name: memory, nominalQuota: 128Gi}
            # The team keeps 2 GPUs to itself, and lends the other 6 while it is idle.
            - {name: nvidia.com/gpu, nominalQuota: 8, lendingLimit: 6}
---
apiVersion: v1
kind: Namespace
metadata:
  name: grasping
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: grasping
  annotations:
    kueue.x-k8s.io/default-queue: "true"
spec:
  clusterQueue: grasping
