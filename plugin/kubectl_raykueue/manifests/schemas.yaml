# The fields of the kinds that `check` knows without a cluster: KubeRay 1.7, Kueue v0.19 and the pods
# of Kubernetes 1.35. A test compares them with upstream's CRDs.
#
# A kind is named GROUP/KIND, where the core group is empty. Any other name is only a type.
# A field that ends in ! is required, and one with @VERSION exists only in those API versions.
# A type is a name from this file, or one of those in schemas.py. A|B lists the allowed values,
# [T] is a list, and {"*": T} is a map. After a list's type may come its least and most items, and
# then the field that must differ between them.

Metadata:
  name: text
  generateName: text
  namespace: text
  labels: texts
  annotations: texts
  finalizers: [text]
  ownerReferences:
    - {apiVersion!: text, kind!: text, name!: text, uid!: text, controller: bool, blockOwnerDeletion: bool}
  uid: text
  resourceVersion: text
  selfLink: text
  generation: long
  creationTimestamp: text
  deletionTimestamp: text
  deletionGracePeriodSeconds: long
  managedFields: [map]
InnerMetadata: {name: text, namespace: text, labels: texts, annotations: texts, finalizers: [text]}

ray.io/RayCluster: {spec: Cluster}
ray.io/RayJob: {spec: RayJobSpec}
ray.io/RayCronJob:
  spec: {schedule!: text, jobTemplate!: RayJobSpec, suspend: bool, timeZone: text}
ray.io/RayService:
  spec:
    rayClusterConfig!@v1: Cluster
    rayClusterConfig@v1alpha1: Cluster
    serveConfigV2: text
    serveService: Service
    serviceUnhealthySecondThreshold: int
    deploymentUnhealthySecondThreshold: int
    excludeHeadPodFromServeSvc@v1: bool
    rayClusterDeletionDelaySeconds@v1: int
    managedBy@v1: text
    suspend@v1: bool
    upgradeStrategy@v1:
      type: text
      clusterUpgradeOptions:
        {gatewayClassName!: text, intervalSeconds!: int, stepSizePercent!: int, maxSurgePercent: int}
RayJobSpec:
  rayClusterSpec: Cluster
  clusterSelector: texts
  entrypoint@v1: text
  entrypoint!@v1alpha1: text
  entrypointNumCpus: number
  entrypointNumGpus: number
  entrypointResources: text
  runtimeEnvYAML: text
  jobId: text
  metadata: texts
  suspend: bool
  shutdownAfterJobFinishes: bool
  ttlSecondsAfterFinished: int
  submitterPodTemplate: Template
  submitterConfig@v1: {backoffLimit: int}
  submissionMode@v1: text
  activeDeadlineSeconds@v1: int
  preRunningDeadlineSeconds@v1: int
  backoffLimit@v1: int
  managedBy@v1: text
  deletionStrategy@v1:
    onSuccess: {policy: Deletion}
    onFailure: {policy: Deletion}
    deletionRules:
      - policy!: Deletion
        condition!: {jobStatus: SUCCEEDED|FAILED, jobDeploymentStatus: Failed|, ttlSeconds: natural}
      - 1
Deletion: DeleteCluster|DeleteWorkers|DeleteSelf|DeleteNone
Cluster:
  rayVersion: text
  suspend: bool
  headServiceAnnotations: texts
  enableInTreeAutoscaling: bool
  headGroupSpec!:
    template!: Template
    rayStartParams@v1: texts
    rayStartParams!@v1alpha1: texts
    labels@v1: texts
    resources@v1: texts
    serviceType: text
    headService: Service
    enableIngress: bool
    ingressOptions@v1: {host: text, path: text, pathType: Exact|Prefix|ImplementationSpecific, tls: [map]}
  workerGroupSpecs:
    - groupName!: text
      template!: Template
      replicas: int
      minReplicas: int
      maxReplicas: int
      numOfHosts@v1: int
      rayStartParams@v1: texts
      rayStartParams!@v1alpha1: texts
      labels@v1: texts
      resources@v1: texts
      suspend@v1: bool
      priority@v1: int
      idleTimeoutSeconds@v1: int
      scaleStrategy: {workersToDelete: [text]}
  autoscalerOptions:
    version@v1: v1|v2
    upscalingMode: Default|Aggressive|Conservative
    idleTimeoutSeconds: int
    image: text
    imagePullPolicy: text
    command@v1: [text]
    args@v1: [text]
    env: [Variable]
    envFrom: [Variables]
    resources: Resources
    securityContext: ContainerSecurity
    volumeMounts: [Mount]
  managedBy@v1: text
  upgradeStrategy@v1: {type: Recreate|None}
  authOptions@v1: {mode: disabled|token, secretName: text, enableK8sTokenAuth: bool}
  tlsOptions@v1: {enabled: bool}
  historyServerOptions@v1:
    collectorOptions: {image: text, imagePullPolicy: text, env: [Variable], resources: Resources}
  networkPolicy@v1:
    mode: DenyAll|DenyAllIngress|DenyAllEgress
    head: {ingressRules: [map], egressRules: [map]}
    worker: {ingressRules: [map], egressRules: [map]}
    workerGroups: [{groupName!: text, ingressRules: [map], egressRules: [map]}, 0, null, groupName]
  gcsFaultToleranceOptions@v1:
    backend: redis|rocksdb
    redisAddress: text
    redisUsername: {value: text, valueFrom: ValueSource}
    redisPassword: {value: text, valueFrom: ValueSource}
    externalStorageNamespace: text
    storage:
      claimName: text
      size: quantity
      storageClassName: text
      accessModes: [text]
      subPath: text
      deletionPolicy: DeleteWithCluster|Retain
Service: {apiVersion: text, kind: text, metadata: InnerMetadata, spec: map, status: map}

kueue.x-k8s.io/ClusterQueue:
  spec:
    cohortName@v1beta2: name
    cohort@v1beta1: name
    resourceGroups: Groups
    namespaceSelector: Selector
    fairSharing: {weight: quantity}
    stopPolicy: Stop
    queueingStrategy: StrictFIFO|BestEffortFIFO
    preemption:
      withinClusterQueue: Never|LowerPriority|LowerOrNewerEqualPriority
      reclaimWithinCohort: Never|LowerPriority|Any
      borrowWithinCohort: {policy: Never|LowerPriority, maxPriorityThreshold: int}
    flavorFungibility:
      whenCanBorrow@v1beta2: MayStopSearch|TryNextFlavor
      whenCanBorrow@v1beta1: MayStopSearch|TryNextFlavor|Borrow
      whenCanPreempt@v1beta2: MayStopSearch|TryNextFlavor
      whenCanPreempt@v1beta1: MayStopSearch|TryNextFlavor|Preempt
      preference: BorrowingOverPreemption|PreemptionOverBorrowing
    admissionChecks@v1beta1: [text]
    admissionChecksStrategy:
      admissionChecks!@v1beta2: [{name!: text, onFlavors: [name, 0, 64, ""]}, 1, 64, name]
      admissionChecks@v1beta1: [{name!: text, onFlavors: [name]}]
    admissionScope:
      admissionMode!@v1beta2: UsageBasedAdmissionFairSharing|NoAdmissionFairSharing
      admissionMode!@v1beta1: text
    concurrentAdmissionPolicy@v1beta2:
      migration!:
        mode!: TryPreferredFlavors|RetainFirstAdmission
        constraints: {lastAcceptableFlavorName: name}
kueue.x-k8s.io/Cohort:
  spec:
    parentName@v1beta2@v1beta1: name
    parent@v1alpha1: name
    resourceGroups: Groups
    fairSharing: {weight: quantity}
kueue.x-k8s.io/LocalQueue:
  spec: {clusterQueue: name, stopPolicy: Stop, fairSharing: {weight: quantity}}
kueue.x-k8s.io/ResourceFlavor:
  spec:
    nodeLabels: {"*": text, most: 8}
    nodeTaints: [{key!: text, effect!: text, value: text, timeAdded: text}, 0, 8]
    tolerations: [Toleration, 0, 8]
    topologyName: name
kueue.x-k8s.io/WorkloadPriorityClass: {value!: int, description: text}
kueue.x-k8s.io/Workload:
  spec:
    queueName: name
    active: bool
    priority: int
    maximumExecutionTimeSeconds: int
    priorityClassRef@v1beta2:
      {group!: kueue.x-k8s.io|scheduling.k8s.io, kind!: WorkloadPriorityClass|PriorityClass, name!: name}
    priorityClassName@v1beta1: name
    priorityClassSource@v1beta1: text
    preemptionGates@v1beta2: [{name!: text}, 0, 8, name]
    podSets@v1beta2: PodSets
    podSets!@v1beta1: PodSets
PodSets: [{name: text, template!: Template, count: natural, minCount: int, topologyRequest: map}, 1, 18, name]
Stop: None|Hold|HoldAndDrain
Groups: [{coveredResources!: [text, 1, 64], flavors!: [FlavorQuotas, 1, 64, name]}, 0, 16]
FlavorQuotas: {name!: name, resources!: [Quota, 1, 64, name]}
Quota: {name!: text, nominalQuota!: quantity, borrowingLimit: quantity, lendingLimit: quantity}

workload.codeflare.dev/AppWrapper:
  spec:
    suspend: bool
    managedBy: text
    components!:
      - template!: map
        annotations: texts
        podSets: [{path!: text, replicas: int, annotations: texts}]
        podSetInfos: [map]
batch/Job:
  spec:
    template!: {metadata: Metadata, spec: PodSpec}
    parallelism: natural
    completions: natural
    completionMode: text
    suspend: bool
    activeDeadlineSeconds: long
    ttlSecondsAfterFinished: int
    backoffLimit: int
    backoffLimitPerIndex: int
    maxFailedIndexes: int
    podFailurePolicy: map
    podReplacementPolicy: text
    successPolicy: map
    selector: Selector
    manualSelector: bool
    managedBy: text
/Pod: {spec!: PodSpec}
/LimitRange:
  spec:
    limits:
      - {type!: text, min: Amounts, max: Amounts, default: Amounts, defaultRequest: Amounts, maxLimitRequestRatio: Amounts}

Template: {metadata: InnerMetadata, spec: PodSpec}
PodSpec:
  containers!: [Container, 0, null, name]
  initContainers: [Container, 0, null, name]
  ephemeralContainers: [map, 0, null, name]
  resources: Resources
  overhead: Amounts
  resourceClaims: [{name!: text, resourceClaimName: text, resourceClaimTemplateName: text}, 0, null, name]
  runtimeClassName: text
  priorityClassName: text
  priority: int
  preemptionPolicy: text
  nodeName: text
  nodeSelector: texts
  tolerations: [Toleration]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms!: [NodeTerm]}
      preferredDuringSchedulingIgnoredDuringExecution: [{weight!: int, preference!: NodeTerm}]
    podAffinity: PodAffinity
    podAntiAffinity: PodAffinity
  topologySpreadConstraints:
    - maxSkew!: int
      topologyKey!: text
      whenUnsatisfiable!: text
      labelSelector: Selector
      matchLabelKeys: [text]
      minDomains: int
      nodeAffinityPolicy: text
      nodeTaintsPolicy: text
    - 0
    - null
    - topologyKey whenUnsatisfiable
  schedulerName: text
  schedulingGates: [{name!: text}, 0, null, name]
  schedulingGroup: map
  restartPolicy: text
  activeDeadlineSeconds: long
  terminationGracePeriodSeconds: long
  readinessGates: [{conditionType!: text}]
  volumes: [Volume, 0, null, name]
  imagePullSecrets: [{name: text}, 0, null, name]
  serviceAccountName: text
  serviceAccount: text
  automountServiceAccountToken: bool
  securityContext:
    runAsUser: long
    runAsGroup: long
    runAsNonRoot: bool
    fsGroup: long
    fsGroupChangePolicy: text
    supplementalGroups: [long]
    supplementalGroupsPolicy: text
    sysctls: [{name!: text, value!: text}]
    seccompProfile: Profile
    appArmorProfile: Profile
    seLinuxOptions: map
    seLinuxChangePolicy: text
    windowsOptions: map
  os: {name!: text}
  hostname: text
  hostnameOverride: text
  subdomain: text
  setHostnameAsFQDN: bool
  hostAliases: [{ip!: text, hostnames: [text]}, 0, null, ip]
  hostIPC: bool
  hostNetwork: bool
  hostPID: bool
  hostUsers: bool
  shareProcessNamespace: bool
  dnsPolicy: text
  dnsConfig: {nameservers: [text], searches: [text], options: [{name: text, value: text}]}
  enableServiceLinks: bool
Container:
  name!: text
  image: text
  imagePullPolicy: text
  resources: Resources
  resizePolicy: [{resourceName!: text, restartPolicy!: text}]
  restartPolicy: text
  restartPolicyRules: [map]
  command: [text]
  args: [text]
  workingDir: text
  env: [Variable, 0, null, name]
  envFrom: [Variables]
  ports: [{containerPort!: int, name: text, protocol: text, hostIP: text, hostPort: int}, 0, null, containerPort protocol]
  volumeMounts: [Mount, 0, null, mountPath]
  volumeDevices: [{name!: text, devicePath!: text}, 0, null, devicePath]
  livenessProbe: Probe
  readinessProbe: Probe
  startupProbe: Probe
  lifecycle: {postStart: Hook, preStop: Hook, stopSignal: text}
  securityContext: ContainerSecurity
  terminationMessagePath: text
  terminationMessagePolicy: text
  stdin: bool
  stdinOnce: bool
  tty: bool
Resources: {requests: Amounts, limits: Amounts, claims: [{name!: text, request: text}, 0, null, name]}
Amounts: {"*": quantity}
Toleration: {key: text, operator: text, value: text, effect: text, tolerationSeconds: long}
Requirement: {key!: text, operator!: text, values: [text]}
Selector: {matchLabels: texts, matchExpressions: [Requirement]}
NodeTerm: {matchExpressions: [Requirement], matchFields: [Requirement]}
PodAffinity:
  requiredDuringSchedulingIgnoredDuringExecution: [PodTerm]
  preferredDuringSchedulingIgnoredDuringExecution: [{weight!: int, podAffinityTerm!: PodTerm}]
PodTerm:
  topologyKey!: text
  labelSelector: Selector
  namespaceSelector: Selector
  namespaces: [text]
  matchLabelKeys: [text]
  mismatchLabelKeys: [text]
Variable: {name!: text, value: text, valueFrom: ValueSource}
Variables: {prefix: text, configMapRef: {name: text, optional: bool}, secretRef: {name: text, optional: bool}}
ValueSource:
  secretKeyRef: {key!: text, name: text, optional: bool}
  configMapKeyRef: {key!: text, name: text, optional: bool}
  fieldRef: {fieldPath!: text, apiVersion: text}
  resourceFieldRef: {resource!: text, containerName: text, divisor: quantity}
  fileKeyRef: map
Mount:
  name!: text
  mountPath!: text
  readOnly: bool
  subPath: text
  subPathExpr: text
  mountPropagation: text
  recursiveReadOnly: text
Hook: {exec: {command: [text]}, httpGet: HttpGet, tcpSocket: {port!: port, host: text}, sleep: {seconds!: long}}
HttpGet: {port!: port, path: text, host: text, scheme: text, httpHeaders: [{name!: text, value!: text}]}
Probe:
  exec: {command: [text]}
  httpGet: HttpGet
  tcpSocket: {port!: port, host: text}
  grpc: {port!: int, service: text}
  initialDelaySeconds: int
  periodSeconds: int
  timeoutSeconds: int
  successThreshold: int
  failureThreshold: int
  terminationGracePeriodSeconds: long
Profile: {type!: text, localhostProfile: text}
ContainerSecurity:
  runAsUser: long
  runAsGroup: long
  runAsNonRoot: bool
  privileged: bool
  allowPrivilegeEscalation: bool
  readOnlyRootFilesystem: bool
  capabilities: {add: [text], drop: [text]}
  procMount: text
  seccompProfile: Profile
  appArmorProfile: Profile
  seLinuxOptions: map
  windowsOptions: map
KeyToPath: {key!: text, path!: text, mode: int}
Volume:
  name!: text
  emptyDir: {medium: text, sizeLimit: quantity}
  configMap: {name: text, items: [KeyToPath], defaultMode: int, optional: bool}
  secret: {secretName: text, items: [KeyToPath], defaultMode: int, optional: bool}
  persistentVolumeClaim: {claimName!: text, readOnly: bool}
  hostPath: {path!: text, type: text}
  nfs: {server!: text, path!: text, readOnly: bool}
  csi: {driver!: text, fsType: text, readOnly: bool, volumeAttributes: texts, nodePublishSecretRef: {name: text}}
  projected: map
  downwardAPI: map
  ephemeral: map
  image: map
  awsElasticBlockStore: map
  azureDisk: map
  azureFile: map
  cephfs: map
  cinder: map
  fc: map
  flexVolume: map
  flocker: map
  gcePersistentDisk: map
  gitRepo: map
  glusterfs: map
  iscsi: map
  photonPersistentDisk: map
  portworxVolume: map
  quobyte: map
  rbd: map
  scaleIO: map
  storageos: map
  vsphereVolume: map
