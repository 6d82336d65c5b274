image:
  # Required. Where you pushed mountguard-webhook, which holds the controller too, and mountguard-sidecar.
  registry: ""
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. For the sidecar they must exist in the driver's namespace too.
  pullSecrets: []

# The defaults for the whole cluster. Namespace labels and annotations override them.
# For a second pod on a ReadWriteOnce claim: deny, exclusive, queue, colocate, warn or "off".
# Under queue and colocate pods wait for the controller: see docs/queue.md.
rwo: deny
# For a pod with fsGroup: on-root-mismatch, supplemental-groups or "off".
ownership: on-root-mismatch
# For SELinux relabelling: mount-option or "off".
selinux: "off"
# For a Deployment that would hang in its next rollout: recreate or "off".
rollout: "off"
# Whether mountguard.io annotations on claims count.
claimAnnotations: true
# CSI drivers whose volumes any node can mount. Empty means the built-in list.
networkDrivers: []

# Rejects pods with claims whenever they cannot be checked. Nothing else ever fails closed.
failClosed: false
timeoutSeconds: 2
# Gives mountguard's requests a priority level of their own in the API server.
flowControl: true
# Never checked or changed, and nor is mountguard's own. Injection is outside these two settings.
exemptNamespaces: [kube-system]
# Narrows it further, as for a trial on some namespaces.
namespaceSelector: {}
# Set this on AKS. Without it AKS rewrites the webhook entries' namespace selectors, so that no driver
# in kube-system gets the sidecar and an upgrade with server-side apply conflicts.
disableAksEnforcer: false

tls:
  # self-managed, cert-manager or secret.
  mode: self-managed
  # For self-managed and cert-manager.
  lifetime: 8760h
  # For cert-manager. Empty means a self-signed CA of the chart's own.
  issuerRef: {}
  # For secret: a Secret of type kubernetes.io/tls, and the PEM of its CA.
  secretName: ""
  caBundle: ""
  # The PEM of a CA. If set, only clients with a certificate from it may send reviews.
  clientCA: ""

sidecar:
  # Each entry adds the sidecar to one driver's pods, as they are created.
  drivers:
    ebs:
      enabled: false
      profile: ebs
      namespace: kube-system
      nodeServiceAccounts: [ebs-csi-node-sa]
      controllerServiceAccounts: [ebs-csi-controller-sa]
    gcePd:
      enabled: false
      profile: gce-pd
      namespace: gce-pd-csi-driver
      nodeServiceAccounts: [csi-gce-pd-node-sa]
      controllerServiceAccounts: [csi-gce-pd-controller-sa]
    azureDisk:
      enabled: false
      profile: azure-disk
      namespace: kube-system
      nodeServiceAccounts: [csi-azuredisk-node-sa]
      controllerServiceAccounts: [csi-azuredisk-controller-sa]
    cephRbd:
      enabled: false
      profile: ceph-rbd
      namespace: default
      nodeServiceAccounts: [rbd-csi-nodeplugin, ceph-csi-rbd-nodeplugin]
      controllerServiceAccounts: [rbd-csi-provisioner, ceph-csi-rbd-provisioner]
    rookRbd:
      enabled: false
      profile: rook-rbd
      namespace: rook-ceph
      # Rook has renamed them twice.
      nodeServiceAccounts:
        - rook-csi-rbd-plugin-sa
        - ceph-csi-rbd-nodeplugin-sa
        - rook-ceph-rbd-csi-ceph-com-nodeplugin-sa
      controllerServiceAccounts:
        - rook-csi-rbd-provisioner-sa
        - ceph-csi-rbd-ctrlplugin-sa
        - rook-ceph-rbd-csi-ceph-com-ctrlplugin-sa
    # Any other driver is an entry of your own, with `profile: generic` or none. It may also set
    # container, endpointFlag, endpointEnv, runAsUser and firstPort.
  # Only pods that are sure to run on a node with these labels. Start with one node pool.
  # If the image lacks the architecture of some nodes, add kubernetes.io/arch: no volume would mount there.
  nodeLabels: {}
  # A whole image reference. Empty means mountguard-sidecar under `image`.
  image: ""
  # For a mount that is proven to be another claim's disk: report, or refuse to let the pod start.
  wrongDevice: report
  extraArgs: []
  # With it, a busy port restarts the sidecar over and over, and so stops mounts.
  livenessProbe: false
  # Where SELinux is enforcing, spc_t lets the sidecar use a privileged driver's socket.
  seLinuxType: ""
  resources:
    requests: {cpu: 5m, memory: 16Mi}

controller:
  # Before you turn it off, run `kubectl mountguard release -A`: nothing else would release a pod that waits.
  enabled: true
  replicas: 2
  # How long a volume may hold a pod up before its cause is put on it. At least 1s.
  stuckAfter: 20s
  # For a node on which pods fail that work elsewhere: report, taint or move.
  # Before going back to report, set the off switch: the right to lift a taint goes with the mode.
  sickNode: report
  # When to take pods and their volumes from an unreachable node: "off", proven or fenced.
  # A wrong failover can corrupt data, so read docs/failover.md first.
  # Before going back to "off", set the off switch: the right to lift its taint goes with the mode.
  failover: "off"
  # Under fenced, how long a node may stay unreachable before that. Kubernetes itself takes 40 to 55 s to call it so.
  failoverAfter: 30s
  # The CSI drivers whose detach cuts a running machine off from the disk. Name no other.
  fencingDrivers: [ebs.csi.aws.com, pd.csi.storage.gke.io, disk.csi.azure.com]
  # Set this where the chart is rendered without a cluster, as by Argo CD, once the enabled drivers' namespaces
  # are there. The right to reach the sidecars is then bound in those, and not only held to them by a policy.
  driverNamespacesExist: false
  # It has the webhook's resources, priorityClassName, nodeSelector, tolerations, affinity to nodes,
  # podAnnotations and podLabels, unless you set them here. It uses about 30Mi in a small cluster.
  # For 150,000 pods:
  # resources: {requests: {cpu: 50m, memory: 256Mi}}

# The webhook's.
replicas: 2
# Evictions take one replica at a time. Only where no node has room for its replacement, as on a
# cluster's last node, does a drain then wait.
disruptionBudget: true
# Enough for 50,000 pods with claims. For 150,000, ask for 160Mi: docs/performance.md has the figures.
# No CPU limit: a throttled webhook times out in the very burst that it is there for.
resources:
  requests: {cpu: 50m, memory: 64Mi}
logLevel: info
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
# For an API server that cannot reach pods' addresses. It is outside the restricted profile.
hostNetwork: false
ports: {https: 8443, admin: 8080}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. The first list is required, and names the API server's addresses.
  apiServerFrom: []
  # For the webhook's and the controller's metrics. Empty means anyone.
  metricsFrom: []

monitoring:
  # These three need the Prometheus Operator. The first scrapes the webhook and the controller, the second the sidecars.
  serviceMonitor: false
  podMonitor: false
  alerts: false
  # A ConfigMap labelled grafana_dashboard.
  dashboard: false
  # For all four, so that your Prometheus selects them.
  labels: {}
