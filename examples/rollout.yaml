apiVersion: v1
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "2"
    creationTimestamp: "2026-12-25T12:30:59Z"
    generation: 2
    name: db
    namespace: shop
    resourceVersion: "2341"
    uid: 4302ac71-a171-4948-81e3-27dbe29c874e
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: db
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: db
      spec:
        automountServiceAccountToken: false
        containers:
        - image: localhost/busybox:lab
          imagePullPolicy: IfNotPresent
          name: db
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /data
            name: data
        dnsPolicy: ClusterFirst
        nodeSelector:
          kubernetes.io/hostname: node-2
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 1
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
  status:
    availableReplicas: 1
    conditions:
    - lastTransitionTime: "2026-12-25T12:31:02Z"
      lastUpdateTime: "2026-12-25T12:31:02Z"
      message: Deployment has minimum availability.
      reason: MinimumReplicasAvailable
      status: "True"
      type: Available
    - lastTransitionTime: "2026-12-25T12:30:59Z"
      lastUpdateTime: "2026-12-25T12:31:04Z"
      message: Created new replica set "db-5d85bf4c99"
      reason: NewReplicaSetCreated
      status: "True"
      type: Progressing
    observedGeneration: 2
    readyReplicas: 1
    replicas: 2
    unavailableReplicas: 1
    updatedReplicas: 1
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T12:31:04Z"
    generateName: db-5d85bf4c99-
    generation: 1
    labels:
      app: db
      pod-template-hash: 5d85bf4c99
    name: db-5d85bf4c99-5vfg5
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: db-5d85bf4c99
      uid: cae191b0-0e4b-4e78-847e-43033308d043
    resourceVersion: "2343"
    uid: c9c19d52-3995-4d83-83a7-0a6ac473e384
  spec:
    automountServiceAccountToken: false
    containers:
    - image: localhost/busybox:lab
      imagePullPolicy: IfNotPresent
      name: db
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /data
        name: data
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: node-2
    nodeSelector:
      kubernetes.io/hostname: node-2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 1
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:04Z"
      observedGeneration: 1
      status: "False"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:04Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:04Z"
      message: 'containers with unready status: [db]'
      observedGeneration: 1
      reason: ContainersNotReady
      status: "False"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:04Z"
      message: 'containers with unready status: [db]'
      observedGeneration: 1
      reason: ContainersNotReady
      status: "False"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:04Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    containerStatuses:
    - image: localhost/busybox:lab
      imageID: ""
      lastState: {}
      name: db
      ready: false
      restartCount: 0
      started: false
      state:
        waiting:
          reason: ContainerCreating
      volumeMounts:
      - mountPath: /data
        name: data
    hostIP: 10.200.0.12
    hostIPs:
    - ip: 10.200.0.12
    observedGeneration: 1
    phase: Pending
    qosClass: BestEffort
    startTime: "2026-12-25T12:31:04Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    generateName: db-78cfd5f45b-
    generation: 1
    labels:
      app: db
      pod-template-hash: 78cfd5f45b
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: db-78cfd5f45b
      uid: df39af5b-8d33-4c20-986d-82c0ab4fef59
    resourceVersion: "2317"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  spec:
    automountServiceAccountToken: false
    containers:
    - image: localhost/busybox:lab
      imagePullPolicy: IfNotPresent
      name: db
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /data
        name: data
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: node-1
    nodeSelector:
      kubernetes.io/hostname: node-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 1
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:02Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:30:59Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:02Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:31:02Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:30:59Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    containerStatuses:
    - containerID: containerd://ebb1e22061ad6c3a41de40d269a8c68700182084c82a3bc73c2a29bc3ab8f007
      image: localhost/busybox:lab
      imageID: sha256:661bbedc39780b8d068f43fab0975e00b5025df3fd178e7e399d10014db8609b
      lastState: {}
      name: db
      ready: true
      resources: {}
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-25T12:31:02Z"
      volumeMounts:
      - mountPath: /data
        name: data
    hostIP: 10.200.0.11
    hostIPs:
    - ip: 10.200.0.11
    observedGeneration: 1
    phase: Running
    podIP: 10.201.1.10
    podIPs:
    - ip: 10.201.1.10
    qosClass: BestEffort
    startTime: "2026-12-25T12:30:59Z"
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"annotations":{},"name":"data","namespace":"shop"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"512Mi"}},"storageClassName":"lab"}}
      pv.kubernetes.io/bind-completed: "yes"
      pv.kubernetes.io/bound-by-controller: "yes"
      volume.beta.kubernetes.io/storage-provisioner: lab.mountguard.io
      volume.kubernetes.io/storage-provisioner: lab.mountguard.io
    creationTimestamp: "2026-12-25T12:30:59Z"
    finalizers:
    - kubernetes.io/pvc-protection
    name: data
    namespace: shop
    resourceVersion: "2254"
    uid: 80bfde0d-b32c-4230-a022-cac21fd72924
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 512Mi
    storageClassName: lab
    volumeMode: Filesystem
    volumeName: pvc-80bfde0d-b32c-4230-a022-cac21fd72924
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 512Mi
    phase: Bound
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:30:59Z"
  involvedObject:
    apiVersion: v1
    kind: PersistentVolumeClaim
    name: data
    namespace: shop
    resourceVersion: "2249"
    uid: 80bfde0d-b32c-4230-a022-cac21fd72924
  kind: Event
  lastTimestamp: "2026-12-25T12:30:59Z"
  message: Waiting for a volume to be created either by the external provisioner 'lab.mountguard.io'
    or manually by the system administrator. If volume creation is delayed, please
    verify that the provisioner is running and correctly registered.
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    name: data.18f47f104d23cb62
    namespace: shop
    resourceVersion: "2250"
    uid: 22b8bb1f-74ec-49b8-b367-131274c904f6
  reason: ExternalProvisioning
  reportingComponent: persistentvolume-controller
  reportingInstance: ""
  source:
    component: persistentvolume-controller
  type: Normal
- action: Binding
  apiVersion: v1
  eventTime: "2026-12-25T12:31:04.154840Z"
  firstTimestamp: null
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db-5d85bf4c99-5vfg5
    namespace: shop
    resourceVersion: "2331"
    uid: c9c19d52-3995-4d83-83a7-0a6ac473e384
  kind: Event
  lastTimestamp: null
  message: Successfully assigned shop/db-5d85bf4c99-5vfg5 to node-2
  metadata:
    creationTimestamp: "2026-12-25T12:31:04Z"
    name: db-5d85bf4c99-5vfg5.18f47f117365904d
    namespace: shop
    resourceVersion: "2342"
    uid: 05e6a7e4-9a88-4a5c-9548-65294bc0325a
  reason: Scheduled
  reportingComponent: default-scheduler
  reportingInstance: default-scheduler-vm
  source: {}
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:04Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db-5d85bf4c99-5vfg5
    namespace: shop
    resourceVersion: "2337"
    uid: c9c19d52-3995-4d83-83a7-0a6ac473e384
  kind: Event
  lastTimestamp: "2026-12-25T12:31:04Z"
  message: Multi-Attach error for volume "pvc-80bfde0d-b32c-4230-a022-cac21fd72924"
    Volume is already used by pod(s) db-78cfd5f45b-rxmkj
  metadata:
    creationTimestamp: "2026-12-25T12:31:04Z"
    name: db-5d85bf4c99-5vfg5.18f47f1177cadb78
    namespace: shop
    resourceVersion: "2345"
    uid: a8858a6e-0392-43e3-be32-c68349762f1f
  reason: FailedAttachVolume
  reportingComponent: attachdetach-controller
  reportingInstance: ""
  source:
    component: attachdetach-controller
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:04Z"
  involvedObject:
    apiVersion: apps/v1
    kind: ReplicaSet
    name: db-5d85bf4c99
    namespace: shop
    resourceVersion: "2328"
    uid: cae191b0-0e4b-4e78-847e-43033308d043
  kind: Event
  lastTimestamp: "2026-12-25T12:31:04Z"
  message: 'Created pod: db-5d85bf4c99-5vfg5'
  metadata:
    creationTimestamp: "2026-12-25T12:31:04Z"
    name: db-5d85bf4c99.18f47f116c5da4db
    namespace: shop
    resourceVersion: "2335"
    uid: b639c76c-2733-4aaf-8537-bb457224f279
  reason: SuccessfulCreate
  reportingComponent: replicaset-controller
  reportingInstance: ""
  source:
    component: replicaset-controller
  type: Normal
- action: Binding
  apiVersion: v1
  eventTime: "2026-12-25T12:30:59.768063Z"
  firstTimestamp: null
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2260"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: null
  message: Successfully assigned shop/db-78cfd5f45b-rxmkj to node-1
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    name: db-78cfd5f45b-rxmkj.18f47f106dec754f
    namespace: shop
    resourceVersion: "2266"
    uid: e76b7d01-514d-4348-9a55-ae0283aba686
  reason: Scheduled
  reportingComponent: default-scheduler
  reportingInstance: default-scheduler-vm
  source: {}
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:00Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2264"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: "2026-12-25T12:31:00Z"
  message: 'AttachVolume.Attach succeeded for volume "pvc-80bfde0d-b32c-4230-a022-cac21fd72924" '
  metadata:
    creationTimestamp: "2026-12-25T12:31:00Z"
    name: db-78cfd5f45b-rxmkj.18f47f109466410c
    namespace: shop
    resourceVersion: "2281"
    uid: 761b321b-4b7e-4853-9742-668ddb9aec58
  reason: SuccessfulAttachVolume
  reportingComponent: attachdetach-controller
  reportingInstance: ""
  source:
    component: attachdetach-controller
  type: Normal
- apiVersion: v1
  count: 4
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:01Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2264"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: "2026-12-25T12:31:03Z"
  message: 'pod: "db-78cfd5f45b-rxmkj_shop(2b3b723f-4ec9-49a6-8ad0-225f3bded0d3)".
    kubelet does not have ClusterDNS IP configured and cannot create Pod using "ClusterFirst"
    policy. Falling back to "Default" policy.'
  metadata:
    creationTimestamp: "2026-12-25T12:31:01Z"
    name: db-78cfd5f45b-rxmkj.18f47f10c69da714
    namespace: shop
    resourceVersion: "2324"
    uid: c1b08c7d-b67a-448d-8b5d-242b8632a93e
  reason: MissingClusterDNS
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
  type: Warning
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:01Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2264"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: "2026-12-25T12:31:01Z"
  message: Container image "localhost/busybox:lab" already present on machine
  metadata:
    creationTimestamp: "2026-12-25T12:31:01Z"
    name: db-78cfd5f45b-rxmkj.18f47f10df1d8ca8
    namespace: shop
    resourceVersion: "2298"
    uid: b29d9745-cda4-4c3c-84c5-bd741108d46f
  reason: Pulled
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:01Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2264"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: "2026-12-25T12:31:01Z"
  message: 'Created container: db'
  metadata:
    creationTimestamp: "2026-12-25T12:31:01Z"
    name: db-78cfd5f45b-rxmkj.18f47f10e1f95b2a
    namespace: shop
    resourceVersion: "2299"
    uid: f0baee26-4511-45e3-8534-fb6b912a8de2
  reason: Created
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:02Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db-78cfd5f45b-rxmkj
    namespace: shop
    resourceVersion: "2264"
    uid: 2b3b723f-4ec9-49a6-8ad0-225f3bded0d3
  kind: Event
  lastTimestamp: "2026-12-25T12:31:02Z"
  message: Started container db
  metadata:
    creationTimestamp: "2026-12-25T12:31:02Z"
    name: db-78cfd5f45b-rxmkj.18f47f10f5d43cc3
    namespace: shop
    resourceVersion: "2307"
    uid: 2f8add4b-21cd-48d3-814b-b59cb6af6ffb
  reason: Started
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:30:59Z"
  involvedObject:
    apiVersion: apps/v1
    kind: ReplicaSet
    name: db-78cfd5f45b
    namespace: shop
    resourceVersion: "2258"
    uid: df39af5b-8d33-4c20-986d-82c0ab4fef59
  kind: Event
  lastTimestamp: "2026-12-25T12:30:59Z"
  message: 'Created pod: db-78cfd5f45b-rxmkj'
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    name: db-78cfd5f45b.18f47f106b65ac71
    namespace: shop
    resourceVersion: "2263"
    uid: 0d3645e8-63ad-46b6-9248-976e207f53ff
  reason: SuccessfulCreate
  reportingComponent: replicaset-controller
  reportingInstance: ""
  source:
    component: replicaset-controller
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:30:59Z"
  involvedObject:
    apiVersion: apps/v1
    kind: Deployment
    name: db
    namespace: shop
    resourceVersion: "2257"
    uid: 4302ac71-a171-4948-81e3-27dbe29c874e
  kind: Event
  lastTimestamp: "2026-12-25T12:30:59Z"
  message: Scaled up replica set db-78cfd5f45b from 0 to 1
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    name: db.18f47f10696365e4
    namespace: shop
    resourceVersion: "2261"
    uid: e65eac29-1ad2-4fe9-a31b-4eed4054134b
  reason: ScalingReplicaSet
  reportingComponent: deployment-controller
  reportingInstance: ""
  source:
    component: deployment-controller
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:31:04Z"
  involvedObject:
    apiVersion: apps/v1
    kind: Deployment
    name: db
    namespace: shop
    resourceVersion: "2325"
    uid: 4302ac71-a171-4948-81e3-27dbe29c874e
  kind: Event
  lastTimestamp: "2026-12-25T12:31:04Z"
  message: Scaled up replica set db-5d85bf4c99 from 0 to 1
  metadata:
    creationTimestamp: "2026-12-25T12:31:04Z"
    name: db.18f47f116b7b4e99
    namespace: shop
    resourceVersion: "2336"
    uid: a2aca5b2-65e6-4721-9b05-3fae49646d8c
  reason: ScalingReplicaSet
  reportingComponent: deployment-controller
  reportingInstance: ""
  source:
    component: deployment-controller
  type: Normal
kind: List
metadata:
  resourceVersion: ""
---
apiVersion: v1
items:
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    annotations:
      pv.kubernetes.io/provisioned-by: lab.mountguard.io
    creationTimestamp: "2026-12-25T12:30:59Z"
    finalizers:
    - kubernetes.io/pv-protection
    name: pvc-80bfde0d-b32c-4230-a022-cac21fd72924
    resourceVersion: "2252"
    uid: df90b848-c51c-49e0-9965-66959f77cd94
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 512Mi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: data
      namespace: shop
      uid: 80bfde0d-b32c-4230-a022-cac21fd72924
    csi:
      driver: lab.mountguard.io
      fsType: ext4
      volumeHandle: vol-09cfe5a80d59c03ae
    persistentVolumeReclaimPolicy: Delete
    storageClassName: lab
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T12:30:59Z"
    phase: Bound
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata:
    creationTimestamp: "2026-12-25T12:30:59Z"
    finalizers:
    - external-attacher/lab-mountguard-io
    name: csi-f9829efe997252e208b2cb632770693478c3eb8084e646ef8518ad4d3840f6e2
    resourceVersion: "2272"
    uid: e2fc5a47-0625-441a-aee3-8cc7e7114ba9
  spec:
    attacher: lab.mountguard.io
    nodeName: node-1
    source:
      persistentVolumeName: pvc-80bfde0d-b32c-4230-a022-cac21fd72924
  status:
    attached: true
    attachmentMetadata:
      devicePath: /dev/xvdaa
kind: List
metadata:
  resourceVersion: ""
