apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-25T12:32:23Z"
    generation: 1
    name: db
    namespace: bank
    resourceVersion: "2725"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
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
    securityContext:
      fsGroup: 2000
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
      lastTransitionTime: "2026-12-25T12:33:20Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:32:23Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:33:20Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:33:20Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-25T12:32:23Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    containerStatuses:
    - containerID: containerd://3fe299b780795919428ce70c4905c3cdd9ca046b498d940665bbc035ee7dee40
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
          startedAt: "2026-12-25T12:33:19Z"
      volumeMounts:
      - mountPath: /data
        name: data
    hostIP: 10.200.0.11
    hostIPs:
    - ip: 10.200.0.11
    observedGeneration: 1
    phase: Running
    podIP: 10.201.1.12
    podIPs:
    - ip: 10.201.1.12
    qosClass: BestEffort
    startTime: "2026-12-25T12:32:23Z"
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      pv.kubernetes.io/bind-completed: "yes"
      pv.kubernetes.io/bound-by-controller: "yes"
      volume.beta.kubernetes.io/storage-provisioner: lab.mountguard.io
      volume.kubernetes.io/storage-provisioner: lab.mountguard.io
    creationTimestamp: "2026-12-25T12:31:01Z"
    finalizers:
    - kubernetes.io/pvc-protection
    name: data
    namespace: bank
    resourceVersion: "2340"
    uid: 14b5788e-d9be-4664-9422-e2e86c8952c2
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 512Mi
    storageClassName: many-files
    volumeMode: Filesystem
    volumeName: pvc-14b5788e-d9be-4664-9422-e2e86c8952c2
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 512Mi
    phase: Bound
- action: Binding
  apiVersion: v1
  eventTime: "2026-12-25T12:32:23.841557Z"
  firstTimestamp: null
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2573"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: null
  message: Successfully assigned bank/db to node-1
  metadata:
    creationTimestamp: "2026-12-25T12:32:23Z"
    name: db.18f47f240117eb8d
    namespace: bank
    resourceVersion: "2576"
    uid: a54dd11c-d0be-45e7-9cd8-01efd8bc188d
  reason: Scheduled
  reportingComponent: default-scheduler
  reportingInstance: default-scheduler-vm
  source: {}
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:32:24Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:32:24Z"
  message: 'AttachVolume.Attach succeeded for volume "pvc-14b5788e-d9be-4664-9422-e2e86c8952c2" '
  metadata:
    creationTimestamp: "2026-12-25T12:32:24Z"
    name: db.18f47f2420c6b775
    namespace: bank
    resourceVersion: "2580"
    uid: 0e9e0a57-30e1-481c-ac01-b42bb713cb9f
  reason: SuccessfulAttachVolume
  reportingComponent: attachdetach-controller
  reportingInstance: ""
  source:
    component: attachdetach-controller
  type: Normal
- apiVersion: v1
  count: 1
  eventTime: null
  firstTimestamp: "2026-12-25T12:32:54Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:32:54Z"
  message: Setting volume ownership for 83ebb04a-101d-45f8-bc9f-26b9c82af595/volumes/kubernetes.io~csi/pvc-14b5788e-d9be-4664-9422-e2e86c8952c2/mount
    is taking longer than expected, consider using OnRootMismatch - https://kubernetes.io/docs/tasks/configure-pod-container/security-context/#configure-volume-permission-and-ownership-change-policy-for-pods
  metadata:
    creationTimestamp: "2026-12-25T12:32:54Z"
    name: db.18f47f2b3816ed41
    namespace: bank
    resourceVersion: "2657"
    uid: 3ac25b35-78eb-440d-9823-12578721efe8
  reason: VolumePermissionChangeInProgress
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
  type: Warning
- apiVersion: v1
  count: 3
  eventTime: null
  firstTimestamp: "2026-12-25T12:33:19Z"
  involvedObject:
    apiVersion: v1
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:33:20Z"
  message: 'pod: "db_bank(83ebb04a-101d-45f8-bc9f-26b9c82af595)". kubelet does not
    have ClusterDNS IP configured and cannot create Pod using "ClusterFirst" policy.
    Falling back to "Default" policy.'
  metadata:
    creationTimestamp: "2026-12-25T12:33:19Z"
    name: db.18f47f30dc2234bf
    namespace: bank
    resourceVersion: "2724"
    uid: de0ea93b-346f-4213-846f-3201cfa71c37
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
  firstTimestamp: "2026-12-25T12:33:19Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:33:19Z"
  message: Container image "localhost/busybox:lab" already present on machine
  metadata:
    creationTimestamp: "2026-12-25T12:33:19Z"
    name: db.18f47f30ecafc24e
    namespace: bank
    resourceVersion: "2719"
    uid: d10b613e-0abf-466e-81cc-c3824dfc72f5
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
  firstTimestamp: "2026-12-25T12:33:19Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:33:19Z"
  message: 'Created container: db'
  metadata:
    creationTimestamp: "2026-12-25T12:33:19Z"
    name: db.18f47f30eefdf845
    namespace: bank
    resourceVersion: "2720"
    uid: fb6bc95c-4e50-4a68-8ad6-5977e330c69a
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
  firstTimestamp: "2026-12-25T12:33:19Z"
  involvedObject:
    apiVersion: v1
    fieldPath: spec.containers{db}
    kind: Pod
    name: db
    namespace: bank
    resourceVersion: "2574"
    uid: 83ebb04a-101d-45f8-bc9f-26b9c82af595
  kind: Event
  lastTimestamp: "2026-12-25T12:33:19Z"
  message: Started container db
  metadata:
    creationTimestamp: "2026-12-25T12:33:19Z"
    name: db.18f47f30f92ef844
    namespace: bank
    resourceVersion: "2721"
    uid: 5490b91f-ce2d-4b3a-b5b8-dbd54bc97d9b
  reason: Started
  reportingComponent: kubelet
  reportingInstance: node-1
  source:
    component: kubelet
    host: node-1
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
    creationTimestamp: "2026-12-25T12:31:03Z"
    finalizers:
    - kubernetes.io/pv-protection
    name: pvc-14b5788e-d9be-4664-9422-e2e86c8952c2
    resourceVersion: "2330"
    uid: 3a97ddb9-56c8-40fb-aeee-78fde3698c27
  spec:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 512Mi
    claimRef:
      apiVersion: v1
      kind: PersistentVolumeClaim
      name: data
      namespace: bank
      uid: 14b5788e-d9be-4664-9422-e2e86c8952c2
    csi:
      driver: lab.mountguard.io
      fsType: ext4
      volumeHandle: vol-678a04029fce33ba5
    persistentVolumeReclaimPolicy: Delete
    storageClassName: many-files
    volumeMode: Filesystem
  status:
    lastPhaseTransitionTime: "2026-12-25T12:31:03Z"
    phase: Bound
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata:
    creationTimestamp: "2026-12-25T12:32:23Z"
    finalizers:
    - external-attacher/lab-mountguard-io
    name: csi-06424ff5c2b5a8f2e5edb586439f16071ce3689267ae608f3b8d131400dee24f
    resourceVersion: "2579"
    uid: 3772b48c-11e5-4468-aeb0-9c58265dbbf5
  spec:
    attacher: lab.mountguard.io
    nodeName: node-1
    source:
      persistentVolumeName: pvc-14b5788e-d9be-4664-9422-e2e86c8952c2
  status:
    attached: true
    attachmentMetadata:
      devicePath: /dev/xvdab
kind: List
metadata:
  resourceVersion: ""
