kind: PersistentVolumeClaim
metadata: {name: cache, namespace: ci, uid: cache, annotations: {mountguard.io/rwo: queue}}
spec: {accessModes: [ReadWriteOnce]}
status: {phase: Bound}
---
kind: PersistentVolumeClaim
metadata: {name: data, namespace: ci, uid: data, annotations: {mountguard.io/rwo: queue}}
spec: {accessModes: [ReadWriteOnce]}
status: {phase: Bound}
---
kind: Pod
metadata:
  name: build-1
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:00Z"
  ownerReferences: [{kind: Job, name: build-1, controller: true}]
spec:
  nodeName: node-1
  volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]
status: {phase: Running}
---
kind: Pod
metadata:
  name: build-2
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:20Z"
  ownerReferences: [{kind: Job, name: build-2, controller: true}]
spec:
  schedulingGates: [{name: mountguard.io/volume}]
  volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]
status: {phase: Pending}
---
kind: Pod
metadata:
  name: build-3
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:30Z"
  ownerReferences: [{kind: Job, name: build-3, controller: true}]
spec:
  schedulingGates: [{name: mountguard.io/volume}]
  volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]
status: {phase: Pending}
---
kind: Pod
metadata:
  name: build-4
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:40Z"
  ownerReferences: [{kind: Job, name: build-4, controller: true}]
spec:
  schedulingGates: [{name: mountguard.io/volume}]
  volumes: [{name: v, persistentVolumeClaim: {claimName: cache}}]
status: {phase: Pending}
---
kind: Pod
metadata:
  name: db-0
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:00Z"
  ownerReferences: [{kind: StatefulSet, name: db, controller: true}]
spec:
  nodeName: node-2
  volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]
status: {phase: Running}
---
kind: Pod
metadata:
  name: backup
  namespace: ci
  creationTimestamp: "2027-01-15T08:00:50Z"
spec:
  schedulingGates: [{name: mountguard.io/volume}]
  volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]
status: {phase: Pending}
