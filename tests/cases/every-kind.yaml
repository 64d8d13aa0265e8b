# An ordinary, valid object of each kind that the sandbox's API server lets one create. The test
# names each, and gives it each version that is served. Ray's kinds are built there.
- {apiVersion: v1, kind: Binding, metadata: {name: to-bind}, target: {kind: Node, name: one}}
- {apiVersion: v1, kind: ConfigMap, data: {a.yaml: "b: 1"}, binaryData: {c: YQ==}, immutable: true}
- apiVersion: v1
  kind: Endpoints
  subsets: [{addresses: [{ip: 203.0.113.1}], ports: [{port: 80}]}]
- {apiVersion: v1, kind: Event, involvedObject: {kind: Pod, name: a, namespace: NAMESPACE}, reason: Started, count: 1}
- apiVersion: v1
  kind: LimitRange
  spec: {limits: [{type: Container, default: {cpu: 1.5}, defaultRequest: {cpu: 100m}}]}
- {apiVersion: v1, kind: Namespace, metadata: {name: NAMESPACE-new}}
- {apiVersion: v1, kind: Node, spec: {taints: [{key: gpu, effect: NoSchedule}]}}
- apiVersion: v1
  kind: PersistentVolume
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /data}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
- apiVersion: v1
  kind: Pod
  spec: &pod
    containers:
      - name: client
        image: busybox
        imagePullPolicy: ""
        command: [sleep, "3600"]
        env: [{name: A}, {name: A, value: b}, {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        ports: [{containerPort: 80, name: http}]
        resources: {requests: {cpu: 0.5}, limits: {cpu: 1, memory: 1.0e+9, nvidia.com/gpu: 1}}
        readinessProbe: {httpGet: {port: http, httpHeaders: [{name: Empty}]}}
        volumeMounts: [{name: shm, mountPath: /dev/shm}]
    volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]
    tolerations: [{operator: Exists, effect: ""}]
    nodeSelector: null
  status: {}
- apiVersion: v1
  kind: PodTemplate
  template: &template
    metadata: {labels: {app: a}, creationTimestamp: null}
    spec: *pod
- {apiVersion: v1, kind: ReplicationController, spec: {selector: {app: a}, template: *template}}
- {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: 10, requests.cpu: 1.5}}}
- {apiVersion: v1, kind: Secret, type: Opaque, data: {a: YQ==}, stringData: {b: c}}
- {apiVersion: v1, kind: ServiceAccount, imagePullSecrets: [{name: a}]}
- apiVersion: v1
  kind: Service
  spec: {selector: {app: a}, ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81, targetPort: 81}]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  webhooks: &webhooks
    - name: a.example.com
      clientConfig: {service: {name: a, namespace: a}}
      rules: &rules [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}]
      sideEffects: None
      admissionReviewVersions: [v1]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: *webhooks}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  spec: {matchConstraints: {resourceRules: *rules}, validations: [{expression: "true"}]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  spec: {policyName: a, validationActions: [Deny]}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: pods.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {kind: Pod, plural: pods}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              size: {type: integer, default: 1, minimum: 0, enum: [1, 2]}
              names: {type: array, items: {type: string}, default: [a]}
              notes: {type: object, additionalProperties: {type: string}}
              rest: {type: object, additionalProperties: true, x-kubernetes-preserve-unknown-fields: true}
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.example.com}
  spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100}
- {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {spec: {any: thing}}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: &set {selector: {matchLabels: {app: a}}, template: *template}}
- apiVersion: apps/v1
  kind: Deployment
  spec:
    selector: {matchLabels: {app: a}}
    template: *template
    strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: *set}
- {apiVersion: apps/v1, kind: StatefulSet, spec: *set}
- {apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview}
- {apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: none}}
- apiVersion: authorization.k8s.io/v1
  kind: LocalSubjectAccessReview
  metadata: {}
  spec: {user: a, resourceAttributes: {namespace: NAMESPACE, verb: get, resource: pods}}
- apiVersion: authorization.k8s.io/v1
  kind: SelfSubjectAccessReview
  metadata: {}
  spec: {resourceAttributes: {verb: get, resource: pods}}
- {apiVersion: authorization.k8s.io/v1, kind: SelfSubjectRulesReview, spec: {namespace: a}}
- apiVersion: authorization.k8s.io/v1
  kind: SubjectAccessReview
  metadata: {}
  spec: {user: a, resourceAttributes: {verb: get, resource: pods}}
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}
- apiVersion: batch/v1
  kind: Job
  spec: &job
    template: {spec: {<<: *pod, restartPolicy: Never}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 * * * *", jobTemplate: {spec: *job}}}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  spec: {signerName: example.com/a, usages: [client auth], request: REQUEST}
- apiVersion: coordination.k8s.io/v1
  kind: Lease
  spec: {holderIdentity: a, renewTime: "2026-01-01T00:00:00.000000Z"}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  addressType: IPv4
  endpoints: [{addresses: [203.0.113.1]}]
- apiVersion: events.k8s.io/v1
  kind: Event
  eventTime: "2026-01-01T00:00:00.000000Z"
  regarding: {kind: Pod, name: a, namespace: NAMESPACE}
  reportingController: example.com/a
  reportingInstance: a
  action: Start
  reason: Started
  type: Normal
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, spec: {priorityLevelConfiguration: {name: a}}}
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  spec: {type: Limited, limited: {limitResponse: {type: Reject}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
- apiVersion: networking.k8s.io/v1
  kind: IPAddress
  metadata: {name: 203.0.113.1}
  spec: {parentRef: {group: "", resource: services, namespace: a, name: a}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, spec: {cidrs: [203.0.113.0/24]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: nvidia, overhead: {podFixed: {cpu: 0.25}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 50%, selector: {}}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: "team:Reader"}
  rules: &rights [{apiGroups: [""], resources: [pods], verbs: [get]}]
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: *rights}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  roleRef: &role {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
  subjects: [{kind: User, name: a}]
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: *role}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {selectors: [{cel: {expression: "true"}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  spec: &claim {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *claim}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  spec: {driver: gpu.example.com, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1000, preemptionPolicy: Never}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {attachRequired: false}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: []}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a, capacity: 1Ti}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a, parameters: {type: ssd}}
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  spec: {attacher: example.com, nodeName: a, source: {persistentVolumeName: a}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: example.com, parameters: {iops: "1"}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, spec: {controllerName: example.com/a}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueConfig, spec: {clusters: [a]}}
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: MultiKueueCluster
  spec: {kubeConfig: &secret {location: a, locationType: Secret}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueCluster, spec: {clusterSource: {kubeConfig: *secret}}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, spec: {provisioningClassName: a}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, value: 10}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, spec: {nodeLabels: {pool: a}}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, spec: {}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  spec:
    namespaceSelector: {}
    resourceGroups:
      - coveredResources: [cpu, memory]
        flavors: [{name: NAMESPACE, resources: [{name: cpu, nominalQuota: 64}, {name: memory, nominalQuota: 1Ti}]}]
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, spec: {clusterQueue: NAMESPACE}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  spec:
    queueName: NAMESPACE
    podSets: [{name: main, count: 1, template: {spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}}}]
