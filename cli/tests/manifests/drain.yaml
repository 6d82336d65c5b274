# A dump, cut down to what `audit --node n1` reads. n1 and n2 are in zone a, and n3 in zone b.
apiVersion: v1
kind: List
items:
  - kind: Node
    metadata: {name: n1, labels: {kubernetes.io/hostname: n1, topology.kubernetes.io/zone: a}}
    status: {allocatable: {cpu: 3920m, pods: '29'}}
  - kind: Node
    metadata: {name: n2, labels: {kubernetes.io/hostname: n2, topology.kubernetes.io/zone: a}}
    status: {allocatable: {cpu: 1930m, pods: '29'}}
  - kind: Node
    metadata: {name: n3, labels: {kubernetes.io/hostname: n3, topology.kubernetes.io/zone: b}}
    status: {allocatable: {cpu: 1930m, pods: '29'}}
  - kind: CSINode
    metadata: {name: n2}
    spec: {drivers: [{name: ebs.csi.aws.com, allocatable: {count: 1}}]}
  - kind: Pod
    metadata: {name: db-0, namespace: shop, labels: {app: db}, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
    spec: {nodeName: n1, volumes: [{name: data, persistentVolumeClaim: {claimName: db}}]}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: PersistentVolumeClaim
    metadata: {name: db, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], volumeName: pv-db}
  - kind: PersistentVolume
    metadata: {name: pv-db}
    spec:
      accessModes: [ReadWriteOnce]
      csi: {driver: ebs.csi.aws.com, volumeHandle: vol-db}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}
  - kind: Pod
    metadata: {name: queue-0, namespace: shop, labels: {app: queue}, ownerReferences: [{kind: StatefulSet, name: queue, controller: true}]}
    spec: {nodeName: n1, volumes: [{name: data, persistentVolumeClaim: {claimName: queue}}]}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: PersistentVolumeClaim
    metadata: {name: queue, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], volumeName: pv-queue}
  - kind: PersistentVolume
    metadata: {name: pv-queue}
    spec:
      accessModes: [ReadWriteOnce]
      csi: {driver: ebs.csi.aws.com, volumeHandle: vol-queue}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}
  - kind: Pod
    metadata: {name: cache-0, namespace: shop, labels: {app: cache}, ownerReferences: [{kind: StatefulSet, name: cache, controller: true}]}
    spec: {nodeName: n1, volumes: [{name: data, persistentVolumeClaim: {claimName: cache}}]}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: PersistentVolumeClaim
    metadata: {name: cache, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], volumeName: pv-cache}
  - kind: PersistentVolume
    metadata: {name: pv-cache}
    spec:
      accessModes: [ReadWriteOnce]
      local: {path: /mnt/ssd}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n1]}]}]}}
  - kind: Pod
    metadata: {name: search-0, namespace: shop, labels: {app: search}, ownerReferences: [{kind: StatefulSet, name: search, controller: true}]}
    spec: {nodeName: n1, nodeSelector: {topology.kubernetes.io/zone: a}, containers: [{resources: {requests: {cpu: 2}}}]}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: Pod
    metadata: {name: web-0, namespace: shop, labels: {app: web}, ownerReferences: [{kind: StatefulSet, name: web, controller: true}]}
    spec: {nodeName: n1}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: Pod
    metadata: {name: shell, namespace: shop, labels: {app: shell}}
    spec: {nodeName: n1}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: Pod
    metadata: {name: mail-0, namespace: shop, labels: {app: mail}, ownerReferences: [{kind: StatefulSet, name: mail, controller: true}]}
    spec: {nodeName: n1, volumes: [{name: data, persistentVolumeClaim: {claimName: mail}}]}
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {selector: {matchLabels: {app: web}}}
    status: {observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0}
