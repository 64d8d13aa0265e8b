# It was offered to two clusters 5 hours ago, and neither has admitted it.
apiVersion: v1
kind: List
raykueue: {format: 1, capturedAt: '2026-12-25T17:00:00Z', kinds: [ClusterQueue, LocalQueue, ResourceFlavor, Cohort, Workload, RayJob, RayCluster, RayService, Pod, Job, Event, AdmissionCheck, Topology, LimitRange]}
items:
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: std}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: pool}
  spec:
    namespaceSelector: {}
    resourceGroups: [{coveredResources: [cpu, nvidia.com/gpu], flavors: [{name: std, resources: [{name: cpu, nominalQuota: 64}, {name: nvidia.com/gpu, nominalQuota: 16}]}]}]
    admissionChecksStrategy: {admissionChecks: [{name: fleet}]}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: lab}, spec: {clusterQueue: pool}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: AdmissionCheck
  metadata: {name: fleet}
  spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: fleet}}
  status: {conditions: [{type: Active, status: 'True', reason: Active, message: '', lastTransitionTime: '2026-12-19T11:00:00Z'}]}
- apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: demo, namespace: lab, uid: u-demo, creationTimestamp: '2026-12-25T07:00:00Z', labels: {kueue.x-k8s.io/queue-name: main}}
  spec:
    entrypoint: python train.py
    shutdownAfterJobFinishes: true
    submissionMode: HTTPMode
    rayClusterSpec:
      headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: ray, image: ray, resources: {requests: {cpu: 1}}}]}}}
      workerGroupSpecs: [{groupName: w, replicas: 2, rayStartParams: {}, template: {spec: {containers: [{name: ray, image: ray, resources: {limits: {cpu: 4, nvidia.com/gpu: 4}}}]}}}]
    suspend: true
    managedBy: kueue.x-k8s.io/multikueue
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: wl-demo
    namespace: lab
    uid: u-wl-demo
    creationTimestamp: '2026-12-25T07:00:00Z'
    ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: demo, uid: u-demo, controller: true}]
  spec:
    queueName: main
    podSets:
    - {name: head, count: 1, template: {spec: {containers: [{name: ray, image: ray, resources: {requests: {cpu: 1}}}]}}}
    - {name: w, count: 2, template: {spec: {containers: [{name: ray, image: ray, resources: {limits: {cpu: 4, nvidia.com/gpu: 4}}}]}}}
  status:
    conditions: [{type: QuotaReserved, status: 'True', reason: QuotaReserved, message: '', lastTransitionTime: '2026-12-25T12:00:00Z'}]
    admission:
      clusterQueue: pool
      podSetAssignments:
      - {name: head, count: 1, flavors: {cpu: std}, resourceUsage: {cpu: 1}}
      - {name: w, count: 2, flavors: {cpu: std, nvidia.com/gpu: std}, resourceUsage: {cpu: 8, nvidia.com/gpu: 8}}
    admissionChecks: [{name: fleet, state: Pending, message: '', lastTransitionTime: '2026-12-25T12:00:00Z'}]
    nominatedClusterNames: [east, west]
