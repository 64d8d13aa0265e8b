# Team language lends only 2 of its 8 GPUs, and so always has 6 at hand.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: language
spec:
  cohortName: research
  namespaceSelector: {}
  fairSharing: {weight: 1}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: a100
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 256Gi}
            - {name: nvidia.com/gpu, nominalQuota: 8, lendingLimit: 2}
