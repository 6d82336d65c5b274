# One workload for each kind of finding that `audit` has.
apiVersion: v1
kind: List
items:
  - {kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}
  - {kind: PersistentVolumeClaim, metadata: {name: logs}, spec: {accessModes: [ReadWriteOnce]}}
  - kind: PersistentVolumeClaim
    metadata: {name: cache, annotations: {mountguard.io/rwo: warn, mountguard.io/gid: postgres}}
    spec: {accessModes: [ReadWriteOnce]}
---
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata: {labels: {app: web, version: }}
    spec:
      securityContext: {fsGroup: 2000}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: cache, persistentVolumeClaim: {claimName: cache}}
        -
---
kind: Deployment
metadata: {name: shipper, annotations: {mountguard.io/rollout: recreate}}
spec: {template: {spec: {volumes: [{name: logs, persistentVolumeClaim: {claimName: logs}}]}}}
---
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  volumeClaimTemplates: [{metadata: {name: data}}]
  template:
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: cache, persistentVolumeClaim: {claimName: cache}}
        - {name: keys, persistentVolumeClaim: {claimName: elsewhere}}
---
kind: CronJob
metadata: {name: backup}
spec: {jobTemplate: {spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}}}
---
kind: VolumeAttachment
metadata: {name: one}
spec: {attacher: ebs.csi.aws.com, nodeName: node-1, source: {persistentVolumeName: one}}
status: {attached: true, attachmentMetadata: {devicePath: /dev/xvdba}}
---
kind: VolumeAttachment
metadata: {name: two}
spec: {attacher: ebs.csi.aws.com, nodeName: node-1, source: {persistentVolumeName: two}}
status: {attached: true, attachmentMetadata: {devicePath: /dev/xvdba}}
